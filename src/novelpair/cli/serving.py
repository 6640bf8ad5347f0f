"""The command that starts the server."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import novelpair
from novelpair.cli import options
from novelpair.cli.reading import given_images
from novelpair.errors import NovelpairError

_WORK = Path("novelpair-work")


def serve(
    context: Context,
    model: Annotated[
        Path | None,
        Argument(metavar="[MODEL]", help="A folder written by train, or a bundle. With none, the page takes a table."),
    ] = None,
    work: Annotated[
        Path | None,
        Option(metavar="FOLDER", help=f"With no model: where tables and answers are kept. By default {_WORK}."),
    ] = None,
    images: Annotated[
        list[Path] | None, Option(help="Images to search: a folder, a table or an index. Repeatable.")
    ] = None,
    queue: Annotated[
        Path | None, Option(metavar="FILLED", help="A table from fill or review, whose doubtful cells people settle.")
    ] = None,
    answers: Annotated[
        Path | None, Option(metavar="FILE", help="The .csv, .tsv or .xlsx table of the queue's answers, for train.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token: Annotated[str | None, Option(envvar="NOVELPAIR_TOKEN", help="Require this bearer token.")] = None,
    new_share: options.NewShare = "auto",
    backbone: options.MovedBackbone = None,
    device: options.Device = "auto",
) -> None:
    """Serve a page that fills an uploaded table, or a model's page, HTTP API and review queue."""
    from novelpair.queue.session import open_queue
    from novelpair.server.running import serve, serve_workspace

    if model is None:
        from novelpair.queue.workspace import open_workspace

        if images or queue or answers:
            raise NovelpairError("--images, --queue and --answers need a model. Name its folder after serve.")
        training = {"new_share": new_share, "backbone": backbone, "device": device}
        with open_workspace(work or _WORK, context.obj, **training) as workspace:
            serve_workspace(workspace, host, port, token)
        return
    if work:
        raise NovelpairError("--work is for the page that takes a table. Give it or a model, not both.")
    if bool(queue) != bool(answers):
        raise NovelpairError(
            "--queue and --answers go together. Give both, as in --queue filled.csv --answers new.csv."
        )
    loaded = novelpair.load(model, backbone=backbone, device=device, new_share=new_share)
    items = given_images(context, images, loaded.schema) if images else None
    with ExitStack() as stack:
        review_queue = None
        if queue and answers:
            review_queue = stack.enter_context(open_queue(loaded, queue, answers, **context.obj))
        serve(loaded, items, host, port, token, review_queue)
