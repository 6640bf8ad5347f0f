"""Renders a whole data set, and picks up where an interrupted run stopped."""

import csv
import io
from itertools import product
from pathlib import Path

from PIL import Image

from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, replacing, write_whole
from novelpair.io.records import mark_folder
from novelpair.progress import progress
from novelpair.scenes.scene import COLOURS, SHAPES, Scene

_MARKER, _FORMAT = "render.json", "novelpair-render"


def render(out: PathLike, *, per_pair: int = 200, seed: int = 0) -> Path:
    """Render a synthetic data set of 24 colour-shape pairs. An interrupted run resumes.

    Args:
        out: The folder for the images and their label table.
        per_pair: How many images each pair gets.
        seed: The same seed gives the same images.

    Returns:
        The path of the label table.

    Example:
        table = novelpair.render("shapes", per_pair=50)
        model = novelpair.train(table)
    """
    if per_pair < 1 or seed < 0:
        raise NovelpairError("--per-pair must be at least 1, and --seed at least 0.")
    folder, marker = mark_folder(out, _MARKER, _FORMAT, 1, seed=seed)
    if marker["seed"] != seed:
        raise NovelpairError(f"{out} was rendered with seed {marker['seed']}. Use that, or choose another --out.")
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["path", "attribute", "object", "size", "material"])
    with progress("Rendering", per_pair * len(COLOURS) * len(SHAPES)) as advance:
        for index, colour, shape in product(range(per_pair), COLOURS, SHAPES):
            scene = Scene.draw(colour, shape, seed, index)
            name = f"images/{colour}_{shape}_{index:05d}.png"
            if not (folder / name).exists():
                with replacing(folder / name) as temporary:
                    Image.fromarray(scene.render()).save(temporary)
            writer.writerow([name, colour, shape, scene.size, scene.material])
            advance(1)
    write_whole(folder / "labels.csv", table.getvalue())
    return folder / "labels.csv"
