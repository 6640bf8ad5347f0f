"""The public benchmarks in their own layouts: czsl's (UT-Zappos, Clothing16K, MIT-States, C-GQA) and AO-CLEVr's."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from novelpair.data.benchmarks.pickles import load_plain
from novelpair.data.benchmarks.zappos import find_metadata, read_zappos
from novelpair.data.dataset import SPLITS, Dataset
from novelpair.data.readers.assembly import Assembly
from novelpair.errors import NovelpairError
from novelpair.io.files import existing_path
from novelpair.io.locating import TABLE_SUFFIXES, walk_images
from novelpair.labels.vocabulary import Pair
from novelpair.tables.reading import decode_text

# The second name is misspelt in the code that writes it.
_FEATURE_FILES = ("features.t7", "resnet18_featurers.t7", "resnet18_features.t7")
_PHASES = {"train": "train", "val": "valid", "test": "test"}

_Entry = tuple[list[str], str, str, str]
"""An image's names (the listed one first), attribute, object and split."""


def read_benchmark(path: Path) -> Dataset | None:
    """None if `path` is neither a benchmark's folder, a folder of its pair lists, nor an AO-CLEVr split file."""
    if path.suffix == ".pkl":
        return _read_ao_clevr(path)
    if (path / "metadata_pickles").is_dir():
        splits = sorted((path / "metadata_pickles").glob("*__train.pkl"))
        if len(splits) == 1:
            return _read_ao_clevr(splits[0])
        example = splits[0] if splits else path / "metadata_pickles" / "NAME__train.pkl"
        raise NovelpairError(f"{path} holds {len(splits)} AO-CLEVr splits. Give the file of one, such as {example}.")
    for lists in path / "compositional-split-natural", path / "compositional-split", path:
        if (lists / "train_pairs.txt").is_file():
            return _read_listed(Path(os.path.abspath(lists)), str(path))
    _refuse_missing_lists(path)
    return None


def _refuse_missing_lists(root: Path) -> None:
    """A benchmark without its pair lists must not be taken for a tree of labelled folders."""
    if any(table.suffix in TABLE_SUFFIXES for table in root.glob("labels.*")):
        return
    metadata = sorted(root.glob("metadata_compositional-split*.t7"))
    if metadata:
        folder = root / metadata[0].stem.removeprefix("metadata_")
    elif (root / "ut-zap50k-data").is_dir():
        folder = root / "compositional-split-natural"
    else:
        return
    if (folder / "train_pairs.txt").is_file():
        raise NovelpairError(f"{root} has no standard split. Give the folder of a split, such as {folder}.")
    raise NovelpairError(
        f"{root} holds a benchmark without its pair lists. Put train_pairs.txt, val_pairs.txt and test_pairs.txt "
        f"into {folder}."
    )


@contextmanager
def _expecting(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise NovelpairError(f"{path} should hold {what}, but does not ({error!r}).") from None


def _read_pair_list(path: Path) -> list[Pair]:
    pairs = []
    for number, line in enumerate(decode_text(path, existing_path(path).read_bytes()).splitlines(), 1):
        if len(words := line.split()) == 2:
            pairs.append((words[0], words[1]))
        elif words:
            raise NovelpairError(f'{path}, row {number}: "{line}" is not one attribute and one object.')
    return pairs


def _read_listed(lists: Path, source: str) -> Dataset:
    """The benchmark whose pair lists are in the folder `lists`."""
    listed = {split: _read_pair_list(lists / f"{split}_pairs.txt") for split in SPLITS}
    metadata = lists.parent / f"metadata_{lists.name}.t7"
    if metadata.is_file():
        return _read_czsl(metadata, listed, source)
    for root in lists, lists.parent:
        table = find_metadata(root)
        if table:
            return read_zappos(root, table, listed, source)
    raise NovelpairError(
        f"{metadata} is missing. It comes with the pair lists, and gives each image's labels. "
        "For UT-Zappos50K, ut-zap50k-data/meta-data.csv will do instead."
    )


def _underscored(name: str) -> str:
    """MIT-States has spaces in its names where the field's files have underscores."""
    return name.replace(" ", "_")


def _read_czsl(metadata: Path, listed: dict[str, list[Pair]], source: str) -> Dataset:
    known = {pair for pairs in listed.values() for pair in pairs}
    entries: list[_Entry] = []
    with _expecting(metadata, "a list of records with image, attr, obj and set"):
        for record in load_plain(metadata):
            attribute = _underscored(str(record["attr"]))
            object_ = _underscored(str(record["obj"]))
            split = str(record["set"])
            # These rows are outside the benchmark by its own definition, so they are not problems.
            if "NA" not in (attribute, split) and (attribute, object_) in known:
                names = [str(record["image"]), str(record.get("_image", record["image"]))]
                entries.append((names, attribute, object_, split if split in SPLITS else "test"))
    return _assemble(metadata.parent, source, entries, listed)


def _read_ao_clevr(path: Path) -> Dataset:
    entries: list[_Entry] = []
    listed = {}
    for split, phase in _PHASES.items():
        file = path.with_name(re.sub(r"(train|valid|test)\.pkl$", f"{phase}.pkl", path.name))
        content = load_plain(file if file.exists() else path)
        with _expecting(path, "an AO-CLEVr split"):
            entries += [([str(name)], str(a), str(o), split) for name, a, o in content[f"{split}_data"]]
            key = "seen_pairs" if split == "train" else f"unseen_closed_{split}_pairs"
            listed[split] = [(str(attribute), str(object_)) for attribute, object_ in content[key]]
    return _assemble(Path(os.path.abspath(path)).parent.parent, str(path), entries, listed)


def _assemble(root: Path, source: str, entries: list[_Entry], listed: dict[str, list[Pair]]) -> Dataset:
    files = _index_images(root)
    files = {_underscored(name): path for name, path in files.items()} | files
    feature_file = next((root / name for name in _FEATURE_FILES if (root / name).is_file()), None)
    vectors, vector_rows = _read_features(feature_file) if feature_file else (None, {})
    assembly, kept = Assembly(source), []
    for number, (names, attribute, object_, split) in enumerate(entries, 1):
        spellings = names + [_underscored(name) for name in names]
        path = next((files[name] for name in spellings if name in files), None)
        if feature_file and names[0] not in vector_rows:
            assembly.skip("missing_features", f"not in {feature_file.name} (rebuild or remove that file)", names[0])
        elif not feature_file and not path:
            assembly.skip("missing_file", f"no image found (unpack them into {root / 'images'})", names[0])
        else:
            assembly.add(number, path or str(root / "images" / names[0]), (attribute, object_), split)
            kept.append(vector_rows.get(names[0], 0))
    return replace(assembly.dataset(listed=listed), features=None if vectors is None else vectors[kept])


def _index_images(root: Path) -> dict[str, str]:
    """Image paths by their name below an image folder, and by their bare name where that is unique."""
    files: dict[str, str] = {}
    bare: dict[str, str | None] = {}
    for folder in (root / name for name in ("images", "_images", "ut-zap50k-images", "aoclevr_images")):
        for path in walk_images(str(folder)) if folder.is_dir() else ():
            files.setdefault(Path(path).relative_to(folder).as_posix(), path)
            bare[os.path.basename(path)] = None if os.path.basename(path) in bare else path
    return {name: path for name, path in bare.items() if path} | files


def _read_features(path: Path) -> tuple[np.ndarray, dict[str, int]]:
    with _expecting(path, 'one finite row of "features" for each of its "files"'):
        content = load_plain(path)
        vectors = np.asarray(content["features"], dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(content["files"]) or not np.isfinite(vectors).all():
            raise ValueError(f"shape {vectors.shape}")
        return vectors, {str(name): row for row, name in enumerate(content["files"])}
