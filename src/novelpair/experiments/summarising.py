"""From a benchmark's runs to its table: means, quoted figures, and each row's difference from the baseline."""

from dataclasses import asdict

from novelpair.evaluation.paired import PairOutcomes, paired_difference
from novelpair.experiments.plans import Plan
from novelpair.experiments.published import quoted
from novelpair.experiments.results import Cell, Column, columns_of
from novelpair.experiments.tables import Figure, Interval, Line, Table


def summarise(plan: Plan, cells: list[Cell]) -> Table:
    columns = columns_of(plan)
    headline = _headline(columns[: len(plan.figures)])
    names = [row.name for row in plan.rows]
    baseline = plan.baseline if plan.baseline in names else names[0]
    baselines = {(cell.data, cell.split): cell for cell in cells if cell.row == baseline}

    lines = []
    sources = []
    for cell in cells:
        figures = {}
        for column in columns:
            quote = None
            published = quoted(cell.benchmark, cell.split, cell.row, column.world)
            if column.figure in published and _is_measured_as_published(plan, column):
                quote, source = published[column.figure]
                sources.append(source)
            mean, error = cell.mean_and_error(column)
            figures[column.name] = Figure(mean, error, quote, cell.chance(column), _decimals(column))
        difference = _difference(cell, baselines[cell.data, cell.split], headline)
        line = Line(
            data=cell.data,
            split=cell.split,
            name=cell.row,
            runs=len(cell.runs),
            failures=cell.failures,
            figures=figures,
            features=cell.features,
            recipe=cell.recipe,
            difference=None if isinstance(difference, str) else difference,
            why_no_difference=difference if isinstance(difference, str) else None,
            notes=next(filter(None, (evaluation.get("notes") for evaluation in cell.evaluations(headline))), []),
            repeats=len(cell.runs) - len(cell.distinct_runs()),
        )
        lines.append(line)
    return Table(
        plan.title,
        lines,
        list(dict.fromkeys(sources)),
        plan.world,
        dict(plan.checkpoints.items()),
        baseline,
        headline.name,
        plan.split,
        plan.top_k,
        asdict(plan.mask) if plan.mask else {},
    )


def _is_measured_as_published(plan: Plan, column: Column) -> bool:
    return plan.split == "test" and plan.top_k == 1 and (column.world == "closed" or plan.mask is not None)


def _decimals(column: Column) -> int:
    """Most figures are percentages. These lie between 0 and 1."""
    return 3 if column.figure.startswith(("pida.", "reliability.")) else 1


def _headline(columns: list[Column]) -> Column:
    for column in columns:
        if column.figure == "auc":
            return column
    for column in columns:
        if column.figure.endswith("harmonic"):
            return column
    return columns[-1]


def _difference(cell: Cell, baseline: Cell, column: Column) -> Interval | str:
    """Over the draws and seeds that both rows finished. A string says why there is none."""
    if cell is baseline:
        return "it is the baseline"
    own_outcomes = []
    baseline_outcomes = []
    for draw_and_seed, run in cell.runs.items():
        other = baseline.runs.get(draw_and_seed)
        if other is None:
            continue
        if run.records[column.world]["split_fingerprint"] != other.records[column.world]["split_fingerprint"]:
            return "the rows were tested on different images"
        if not (run.measured(column).get("outcomes") and other.measured(column).get("outcomes")):
            return "an earlier release stored runs without each pair's outcomes; run them again into another --out"
        own_outcomes.append(PairOutcomes.model_validate(run.measured(column)["outcomes"]))
        baseline_outcomes.append(PairOutcomes.model_validate(other.measured(column)["outcomes"]))
    if not own_outcomes:
        return "the row and the baseline have no finished run in common"
    found = paired_difference(own_outcomes, baseline_outcomes, column.figure)
    if found is None:
        return f"{column.figure} cannot be resampled over pairs"
    return Interval(found.difference, found.low, found.high)
