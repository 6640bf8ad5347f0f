"""Commands for comparing methods."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.output import say, say_json, say_table
from novelpair.cli.reading import read_data
from novelpair.errors import NovelpairError
from novelpair.progress import log


def tune(
    context: Context,
    data: options.Data,
    method: options.Method = "auto",
    out: Annotated[Path | None, Option(help="The study's folder; by default tuning/METHOD. A rerun resumes.")] = None,
    trials: Annotated[int, Option(help="Half are coarse and half fine.")] = 24,
    metric: Annotated[str | None, Option(help="auc (the default), hm, harmonic, closed or ausuc.")] = None,
    recipe: options.Recipe = None,
    settings: options.Set = None,
    seed: options.Seed = 0,
    backbone: options.Backbone = None,
    features: options.Features = None,
    input_size: options.InputSize = None,
    precision: options.Precision = None,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    json: options.Json = False,
) -> None:
    """Search a method's settings on validation data."""
    dataset = read_data(context, data)
    result = novelpair.tune(
        dataset,
        method=method,
        out=out or Path("tuning", method),
        trials=trials,
        metric=metric,
        recipe=recipe,
        settings=options.parse_settings(settings),
        backbone=backbone,
        features=features,
        input_size=input_size,
        precision=precision,
        seed=seed,
        device=device,
        executor=executor,
    )
    if json:
        say_json(result)
    else:
        say(f"Best validation {result.metric}: {result.figure:.1f}, the mean of three seeds.")
        say(f"Train with: {_training_flags(method, result.recipe)}")


def _training_flags(method: str, recipe: str) -> str:
    from novelpair.methods.recipes import read_recipe

    flags = ["--method", method, "--recipe", recipe]
    for name, value in read_recipe(recipe).feature_choice.items():
        flags += [f"--{name}", value]
    return shlex.join(flags)


def benchmark(
    data: Annotated[
        list[Path] | None, Argument(metavar="DATA...", help="Tables, folder trees or public benchmarks.")
    ] = None,
    methods: Annotated[str | None, Option(help="A,B,... With --config, the rows to keep.")] = None,
    seeds: Annotated[int | None, Option(help="Runs for each split; by default 3.")] = None,
    config: Annotated[str | None, Option(help="A TOML file, or a paper's table: see novelpair methods.")] = None,
    splits: Annotated[str | None, Option(help="A,B,...: the splits of --config to keep.")] = None,
    out: Annotated[Path, Option(help="The folder for results. A rerun resumes.")] = Path("results"),
    world: Annotated[str | None, Option(help="closed (the default), open, or both side by side.")] = None,
    split: Annotated[str | None, Option(help="The images to report on: test (the default) or val.")] = None,
    top_k: Annotated[int | None, Option(help="A hit is the true pair among this many; by default 1.")] = None,
    feasibility: options.Feasibility = None,
    feasibility_threshold: options.FeasibilityThreshold = None,
    baseline: Annotated[str | None, Option(help="The row to compare the others with; by default the first.")] = None,
    recipe: options.Recipe = None,
    settings: options.Set = None,
    backbone: options.Backbone = None,
    features: options.Features = None,
    precision: options.Precision = None,
    keep_models: Annotated[bool, Option("--keep-models", help="Save each run's model in OUT/models.")] = False,
    device: options.Device = "auto",
    executor: options.Executor = "local",
    json: options.Json = False,
) -> None:
    """Compare methods, in tables and plots."""
    table = novelpair.benchmark(
        *data or (),
        out=out,
        config=config,
        methods=options.listed(methods),
        splits=options.listed(splits),
        seeds=seeds,
        recipe=recipe,
        settings=options.parse_settings(settings),
        backbone=backbone,
        features=features,
        precision=precision,
        world=world,
        split=split,
        top_k=top_k,
        feasibility=feasibility,
        feasibility_threshold=feasibility_threshold,
        baseline=baseline,
        keep_models=keep_models,
        device=device,
        executor=executor,
    )
    if json:
        say_json(table)
    else:
        say(*table.markdown().splitlines())
    log.info("Tables, plots and every run are in %s.", out)
    failures = sum(len(line.failures) for line in table.lines)
    if failures:
        raise NovelpairError(f"{failures} run(s) failed; the reasons are above.")


def methods(
    name: Annotated[str | None, Argument(metavar="METHOD", help="Describe this one's settings and recipes.")] = None,
    json: options.Json = False,
) -> None:
    """List the methods, with their papers, settings and recipes."""
    from novelpair.experiments.plans import shipped
    from novelpair.methods import registry
    from novelpair.methods.recipes import describe

    described = [describe(registry.method_named(method)) for method in ([name] if name else registry.methods())]
    if json:
        say_json({"methods": described, "experiments": list(shipped())})
        return
    for method in described:
        say(f"{method['name']}: {method['paper']}".rstrip(": "))
        if name:
            say_table(
                [f"  {key}", str(entry["default"]), entry["description"]] for key, entry in method["settings"].items()
            )
            say(*(f"Recipe {recipe}: {entry['source']}" for recipe, entry in method["recipes"].items()))
        else:
            say(f"  settings: {', '.join(method['settings'])}", f"  recipes: {', '.join(method['recipes']) or 'none'}")
    if not name:
        say(
            "", "For defaults and meanings: novelpair methods METHOD", f"For benchmark --config: {', '.join(shipped())}"
        )
