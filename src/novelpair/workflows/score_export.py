"""Writes a model's score for every image and candidate, under the names of `evaluate_scores`'s arguments."""

import zipfile
from typing import IO

import numpy as np

from novelpair.data.dataset import Dataset
from novelpair.data.outputs import check_output
from novelpair.data.reading import as_dataset
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.protocols import WORLDS
from novelpair.evaluation.targets import Targets
from novelpair.io.files import PathLike, replacing
from novelpair.labels.vocabulary import Vocabulary, is_complete
from novelpair.model import Model
from novelpair.pairs.ranking import TILE_VALUES
from novelpair.pairs.scoring import Scorer
from novelpair.workflows.evaluate import held_out_of, images_to_evaluate, paired_rows


def write_scores(
    model: Model, data: Dataset | PathLike, file: PathLike, *, split: str = "test", world: str = "closed"
) -> None:
    """Write a model's scores as a NumPy archive, without holding them all in memory.

    The archive has `paths`, and these arguments of `evaluate_scores`: `scores`, `truth`, `columns`, `train_pairs`,
    `eval_pairs`, `listed_pairs` and `bias`. A pair with a label that the model lacks scores −inf.
    Rows that lack the attribute or the object are left out.

    Args:
        model: The model that scores.
        data: Labelled images, or where to read them.
        file: The .npz file to write.
        split: The split to score. Data that has none is scored whole.
        world: "closed" for the pairs of all splits, or "open" for every attribute × object.
    """
    check_choice("world", world, WORLDS)
    data = as_dataset(data, model.schema)
    check_output(file, [".npz"], data)
    rows = held_out_of(model, images_to_evaluate(model, data, split), world)
    paired = paired_rows(rows, world)
    if paired is None:
        raise NovelpairError(f"None of these rows of {data.source} has both an attribute and an object.")
    targets, scorer = paired
    vocabulary = _extended(model.schema.vocabulary, data.vocabulary)
    columns = np.array(vocabulary.decode(targets.columns.pairs))
    arrays = {
        "truth": targets.truth,
        "columns": columns,
        "train_pairs": columns[targets.columns.seen],
        "eval_pairs": columns[targets.columns.evaluated],
        "listed_pairs": columns[targets.columns.listed],
        "bias": np.array(rows.outcomes.calibration.bias),
        "paths": rows.data.paths[is_complete(rows.data.labels)].astype(str),
    }
    with replacing(file) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        with archive.open("scores.npy", "w", force_zip64=True) as member:
            _write_matrix(scorer, targets, member)


def _write_matrix(scorer: Scorer, targets: Targets, member: IO[bytes]) -> None:
    """A few columns at a time, so that each pair is encoded once."""
    pairs = targets.columns.pairs
    header = {"descr": "<f4", "fortran_order": True, "shape": (len(scorer), len(pairs))}
    np.lib.format.write_array_header_1_0(member, header)
    step = max(1, TILE_VALUES // len(scorer))
    for start in range(0, len(pairs), step):
        block = pairs[start : start + step]
        known = targets.known[start : start + step]
        scores = np.full((len(scorer), len(block)), -np.inf, dtype="<f4")
        scores[:, known] = scorer.matrix(block[known])
        member.write(scores.tobytes(order="F"))


def _extended(own: Vocabulary, other: Vocabulary) -> Vocabulary:
    """The model's labels and then those that it lacks, as a `Targets` numbers them."""
    attributes = [name for name in other.attributes if own.find("attribute", name) is None]
    objects = [name for name in other.objects if own.find("object", name) is None]
    return Vocabulary((*own.attributes, *attributes), (*own.objects, *objects))
