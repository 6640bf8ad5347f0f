"""The `novelpair` command: its verbs, and the one place where errors become messages."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from novelpair import __version__
from novelpair.cli import (
    data,
    demo,
    duplicates,
    experiments,
    filling,
    labels,
    models,
    predicting,
    searching,
    serving,
    training,
)
from novelpair.cli.guards import GuardedCommands
from novelpair.cli.output import printable
from novelpair.cli.reading import DataCommand, TableCommand
from novelpair.errors import NovelpairError, needs_full_installation
from novelpair.progress import log

app = typer.Typer(
    cls=GuardedCommands,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command(cls=DataCommand)(data.check)
app.command(cls=DataCommand)(data.split)
app.command(cls=DataCommand)(data.embed)
app.command(cls=DataCommand)(training.train)
app.command(cls=DataCommand)(models.evaluate)
app.command(cls=DataCommand)(models.compare)
app.command(cls=TableCommand)(predicting.predict)
app.command(cls=DataCommand)(filling.fill)
app.command(cls=TableCommand)(searching.index)
app.command(cls=TableCommand)(searching.search)
app.command(cls=TableCommand)(duplicates.duplicates)
app.command(cls=DataCommand)(models.report)
app.command(cls=DataCommand)(labels.review)
app.command(cls=TableCommand)(serving.serve)
app.command()(models.export)
app.command(cls=DataCommand)(experiments.tune)
app.command()(experiments.benchmark)
app.command()(data.render)
app.command()(experiments.methods)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Fill the blanks of a catalogue from its titles and photos, and recognise pairs never seen together.

    Start with: novelpair demo
    """
    if version or not context.invoked_subcommand:
        print(f"novelpair {__version__}" if version else context.get_help())
        raise typer.Exit


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(
            ("Warning: " if record.levelno >= logging.WARNING else "") + printable(record.getMessage()), file=sys.stderr
        )


def run(arguments: Sequence[str]) -> int:
    """Returns the exit status."""
    handler = _ToStandardError()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with needs_full_installation():
            status = app(list(arguments), prog_name="novelpair", standalone_mode=False) or 0
        if status != 130:
            return int(status)
        message = "Interrupted. Run the same command again to resume."
    except NovelpairError as error:
        message = f"Error: {error}"
        status = 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        message = f"Error: {place}{error.strerror or error}."
        status = 1
    except MemoryError:
        message = "Error: out of memory. Close other programs, or use fewer images or --features pooled."
        status = 1
    except typer.TyperException as error:
        message = f"Error: {error.format_message()} See --help."
        status = 2
    finally:
        log.removeHandler(handler)
    print(printable(message), file=sys.stderr)
    return status


def main() -> None:
    gc.set_threshold(50_000)  # At the usual 700, a sixth of the time on a large table goes to the collector.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Pillow's remarks on large images and faulty EXIF blocks, both of which are handled.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))
