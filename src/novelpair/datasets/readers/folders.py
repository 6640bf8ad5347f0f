"""A folder tree whose names are the labels: `red_dress/`, `red dress/` or `red/dress/`, perhaps under `train/`."""

import functools
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from novelpair.datasets.dataset import SPLIT_WORDS, Dataset
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.errors import NovelpairError
from novelpair.io.locating import walk_images
from novelpair.labels.vocabulary import Pair, fold


def read_folders(root: Path, attributes: Sequence[str]) -> Dataset:
    base = os.path.abspath(root)
    files = {path: Path(path).relative_to(base).parts[:-1] for path in walk_images(base)}
    has_splits = any(folders and folders[0].lower() in SPLIT_WORDS for folders in files.values())
    depths = Counter(len(folders) - has_splits for folders in files.values())
    depth = max((1, 2), key=lambda depth: depths[depth])
    if not depths[depth]:
        raise NovelpairError(
            f"{root} has no labelled images. Give a table of path, attribute and object, or put the images in "
            "folders such as red_dress/ or red/dress/."
        )
    cut = functools.cache(lambda name: _cut(root, name, attributes))
    assembly = Assembly(str(root))
    for number, (path, folders) in enumerate(files.items(), 1):
        split = SPLIT_WORDS.get(folders[0].lower()) if has_splits and folders else None
        names = folders[has_splits:]
        pair = None
        if len(names) == depth and (split or not has_splits):
            pair = cut(names[0]) if depth == 1 else (names[0].strip(), names[1].strip())
        if pair:
            assembly.rows.append(Row(number, path, *pair, split))
        else:
            reason = "not in a folder that names an attribute and an object as the others do (move them)"
            assembly.skip("unlabelled_file", reason, os.path.relpath(path, base))
    return assembly.dataset()


def _cut(root: Path, name: str, attributes: Sequence[str]) -> Pair | None:
    name = name.strip(" _")
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in re.finditer(r"[_\s]+", name)]
    if len(cuts) <= 1:
        return cuts[0] if cuts else None
    known = {fold(attribute.replace("_", " ")) for attribute in attributes}
    settled = [cut for cut in cuts if fold(cut[0].replace("_", " ")) in known]
    if not settled:
        raise NovelpairError(
            f'{root}: the folder name "{name}" can be cut as {" or ".join(" + ".join(cut) for cut in cuts)}. '
            f'List the attributes with --attributes, such as --attributes "{cuts[0][0]},{cuts[1][0]}".'
        )
    return settled[-1]  # With both "navy" and "navy_blue" listed, the longer is meant.
