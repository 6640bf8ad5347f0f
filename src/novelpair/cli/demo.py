"""The whole journey, on an export that ships with the package."""

import csv
import os
import shlex
from importlib import import_module, resources
from pathlib import Path
from typing import Annotated

from typer import Option

import novelpair
from novelpair.cli import options
from novelpair.cli.filling import queue_command, say_export
from novelpair.cli.output import say, say_json
from novelpair.io.files import write_whole
from novelpair.io.records import mark_folder

_CHECKED_AT = 1_700_000_000  # Before any fill, so that what an earlier demo guessed never casts doubt on checked.csv.


def demo(
    out: Annotated[Path, Option(help="The folder for the photos, the tables and the model.")] = Path("novelpair-demo"),
    no_photos: options.NoPhotos = False,
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Fill a bundled export that has titles, photos and blanks, and write the table to import."""
    from novelpair.queue.session import open_queue

    import_module("sklearn" if no_photos else "torch")  # A smaller installation refuses before anything is written.
    folder, _ = mark_folder(out, "demo.json", "novelpair-demo", 1)
    bundled = Path(str(resources.files("novelpair"))) / "demo"
    for path in bundled.rglob("*.*"):
        copy = folder / path.relative_to(bundled)
        if not copy.exists():
            write_whole(copy, path.read_bytes())
    shop, checked, filled, answers, final = (
        folder / f"{name}.csv" for name in ("shop", "checked", "filled", "demo-answers", "import")
    )
    os.utime(checked, (_CHECKED_AT, _CHECKED_AT))
    first = novelpair.fill(shop, filled, save_model=folder / "model", no_photos=no_photos, device=device)
    model = first.model

    truth = {row["id"]: row for row in csv.DictReader(checked.read_text().splitlines())}
    with open_queue(model, filled, answers) as queue:
        while question := queue.ask("demo"):
            queue.answer(question.photo, question.field, [truth[question.details["id"]][question.field]])
    model.fill(shop, final, answers=answers, no_notes=True, changes=folder / "changes.csv")
    novelpair.write_report(model, checked, folder / "report.html", name=str(folder / "model"))
    if json:
        evaluation = novelpair.evaluate(model, checked, world="open")
        say_json({"out": str(folder), "filled": first.filled, "evaluation": evaluation})
        return

    def say_command(*words: object) -> None:
        say(f"  {shlex.join(['novelpair', *map(str, words)])}")

    say(f"{shop} has blanks, many of which hide a combination of type and colour that no other row has.")
    say_command("fill", shop, *["--no-photos"] * no_photos, "--save-model", folder / "model", "--out", filled)
    say_export(first)
    say("", "The true labels answered the doubtful cells and the spot checks. To do so yourself, in a browser:")
    say(f"  {queue_command(folder / 'model', filled)}")
    say("", f"{final} is the export with its blanks filled. The report is {folder / 'report.html'}. To try the model:")
    say_command("serve", folder / "model", *([] if no_photos else ["--images", shop]))
