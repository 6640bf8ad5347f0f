"""A folder tree whose names are the labels: `red_dress/`, `red dress/` or `red/dress/`, perhaps under `train/`."""

import functools
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from novelpair.data.dataset import SPLIT_WORDS, Dataset, Finding
from novelpair.data.readers.assembly import Assembly
from novelpair.errors import NovelpairError
from novelpair.io.items import Item
from novelpair.io.locating import walk_photos
from novelpair.labels.vocabulary import Pair, fold

_WRAPPERS = frozenset({"data", "dataset", "images", "img", "imgs", "photos", "pics", "pictures"})
_GAP = re.compile(r"[_\s]+")


@dataclass
class _File:
    photo: Item
    split: str | None
    names: list[str]
    """The folders above it that could be labels."""


def is_label_name(folder: str) -> bool:
    return folder.lower() not in SPLIT_WORDS and folder.lower() not in _WRAPPERS


def read_folders(root: Path, attributes: Sequence[str]) -> Dataset:
    base = os.path.abspath(root)
    files = [_placed(photo, base) for photo in walk_photos(base)]
    photos = [file for file in files if not file.photo.fault]
    while _share_a_wrapper(photos):
        for file in photos:
            file.names = file.names[1:]
    depths = Counter(len(file.names) for file in photos)
    depth = max((1, 2), key=lambda depth: depths[depth])
    if not depths[depth]:
        raise NovelpairError(
            f"{root} has no labelled images. Give a table of path, attribute and object, or put the images in "
            "folders such as red_dress/ or red/dress/."
        )
    has_splits = any(file.split for file in photos if len(file.names) == depth)

    cut = functools.cache(lambda name: _cut(root, name, attributes))
    assembly = Assembly(str(root))
    for number, file in enumerate(files, 1):
        path = file.photo.path
        place = os.path.relpath(path, base)
        if file.photo.fault:
            finding = Finding(number, path, "broken_file", file.photo.fault)
            assembly.skip("broken_file", "not readable as images (remove or replace the files)", place, finding)
            continue
        pair = None
        if len(file.names) == depth and (file.split or not has_splits):
            pair = cut(file.names[0]) if depth == 1 else (file.names[0].strip(), file.names[1].strip())
        if pair:
            assembly.add(number, path, pair, file.split)
        else:
            reason = "not in a folder that names an attribute and an object as the others do (move them)"
            assembly.skip("unlabelled_file", reason, place, Finding(number, path, "unlabelled_file", reason))
    return assembly.dataset()


def _placed(photo: Item, base: str) -> _File:
    folders = Path(photo.path).relative_to(base).parts[:-1]
    splits = [SPLIT_WORDS[name.lower()] for name in folders if name.lower() in SPLIT_WORDS]
    return _File(photo, splits[-1] if splits else None, [name for name in folders if is_label_name(name)])


def _share_a_wrapper(files: list[_File]) -> bool:
    """Whether one folder holds all the others, and those name whole pairs without it."""
    if len({file.names[0] for file in files if file.names}) != 1:
        return False
    below = [file.names[1:] for file in files if len(file.names) > 1]
    whole_pairs = sum(len(names) > 1 or _GAP.search(names[0].strip(" _")) is not None for names in below)
    is_most = 2 * whole_pairs > len(files)
    # One folder in one, as in red/t_shirt/, is a pair.
    return is_most and (len({tuple(names) for names in below}) > 1 or len(below[0]) > 1)


def _cut(root: Path, name: str, attributes: Sequence[str]) -> Pair | None:
    name = name.strip(" _")
    cuts = [(name[: gap.start()], name[gap.end() :]) for gap in _GAP.finditer(name)]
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
