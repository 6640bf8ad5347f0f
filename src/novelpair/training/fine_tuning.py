"""Trains part of a backbone on labelled photos, and returns it as a new backbone."""

import hashlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from novelpair import __version__
from novelpair.backbones.cache import kept
from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.encoders.adapters import TrainablePart
from novelpair.backbones.encoders.image import ImageEncoder
from novelpair.backbones.encoders.torch_runner import graph_of
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.compute.devices import cores, has_fast_bfloat16
from novelpair.datasets.dataset import labels_by_field
from novelpair.errors import NovelpairError
from novelpair.io.images import read_file
from novelpair.labels.vocabulary import BLANK
from novelpair.progress import log, progress
from novelpair.training.loop import one_cycle, seeded
from novelpair.training.snapshots import Snapshots

_BATCH = 64
_HEAD_RATE = 3e-3
_DECAY = 0.05
_SMOOTHING = 0.1
_MOST_SHIFT = 1 / 16
_KEPT_SHARE = 0.5
"""Of each weight's change. With all of it, the backbone has its photos by heart, and a method trusts it too much."""
_PHOTOS_TO_SHOW = 20_000
_LEAST_EPOCHS = 3
_MOST_EPOCHS = 8
_TIMED_STEPS = 5
_FORM = 1
"""Of this recipe. It names the results in the cache, so a change to the training needs a new number."""


def usual_epochs(photos: int) -> int:
    return min(_MOST_EPOCHS, max(_LEAST_EPOCHS, round(_PHOTOS_TO_SHOW / photos)))


def fine_tune(spec: FeatureSpec, photos: EmbeddedDataset, epochs: int, seed: int, device: str) -> Backbone:
    """An interrupted run resumes, and a finished one is in the cache. The photos' vectors are not used."""
    labels = list(labels_by_field(photos.data).values())
    identity = __version__, _FORM, spec.fingerprint, epochs, seed, device
    snapshots = Snapshots(identity, [short_digests(photos), *labels])

    def make() -> bytes:
        encoder = ImageEncoder(spec, weights_folder(spec)).to(device)
        with tempfile.TemporaryFile() as file, seeded(seed, device):
            pixels = np.memmap(file, np.uint8, "w+", shape=(len(photos.data), spec.size, spec.size, 3))
            _decode_into(pixels, spec, list(photos.data.paths))
            _train(encoder, pixels, labels, epochs, seed, snapshots)
        return graph_of(encoder.cpu(), spec)

    graph = kept(f"{snapshots.name}.adapted", make)
    snapshots.discard()
    return Backbone(spec.model_copy(update={"adapted": hashlib.sha256(graph).hexdigest()}), graph)


def _decode_into(pixels: np.ndarray, spec: FeatureSpec, paths: list[str]) -> None:
    def decode(row: int) -> None:
        pixels[row] = spec.pixels(read_file(paths[row]))

    with ThreadPoolExecutor(cores()) as pool, progress("Reading photos", len(paths)) as advance:
        for _ in pool.map(decode, range(len(paths))):
            advance(1)


def _train(
    encoder: ImageEncoder, pixels: np.ndarray, labels: list[np.ndarray], epochs: int, seed: int, snapshots: Snapshots
) -> None:
    """A linear head for each field teaches the backbone, and is then thrown away."""
    device = encoder.mean.device
    encoder.to(memory_format=torch.channels_last)
    sizes = [codes.shape[1] if codes.ndim == 2 else max(codes.max() + 1, 1) for codes in labels]
    width = encoder.pooled(torch.tensor(pixels[:1], device=device)).shape[1]
    # Starting at zero, the head sends the backbone no gradient until it has learnt something itself.
    head = nn.Sequential(nn.BatchNorm1d(width, affine=False), nn.Linear(width, sum(sizes))).to(device)
    nn.init.zeros_(head.get_parameter("1.weight"))
    part = TrainablePart(encoder)
    learning = nn.ModuleList([part, head]).train()
    groups = [*part.parameter_groups(), {"params": head.parameters(), "lr": _HEAD_RATE}]
    peaks = [group["lr"] for group in groups]
    optimizer = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)

    random = np.random.default_rng(seed)
    batches = []
    for _ in range(epochs):
        batches += np.array_split(random.permutation(len(pixels)), max(1, round(len(pixels) / _BATCH)))
    first_step = 0
    saved = snapshots.load()
    if saved:
        learning.load_state_dict(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        first_step = saved["step"]

    started = time.monotonic()
    with progress("Adapting the backbone, steps", len(batches) - first_step) as advance:
        for step in range(first_step, len(batches)):
            rows = batches[step]
            for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * one_cycle((step + 0.5) / len(batches))
            batch = torch.from_numpy(shifted(pixels[rows], np.random.default_rng([seed, step]))).to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
                vectors = encoder.pooled(batch)
            logits = head(vectors.float()).split(sizes, dim=1)
            loss = field_loss(logits, [torch.tensor(codes[rows], device=device) for codes in labels])
            if not loss.isfinite():
                raise NovelpairError("Adapting the backbone diverged. Train without --adapt, or with another backbone.")
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

            if snapshots.is_due:
                state = {"weights": learning.state_dict(), "optimizer": optimizer.state_dict()}
                snapshots.save(state | {"step": step + 1})
            if step == first_step:  # The first step also prepares the kernels, so it is not timed.
                started = time.monotonic()
            if step == first_step + _TIMED_STEPS:
                minutes = (time.monotonic() - started) / _TIMED_STEPS * (len(batches) - step) / 60
                log.info("Adapting will take about %.0f minute(s). If it is stopped, it resumes.", max(minutes, 1))
            advance(1)
    part.merge(_KEPT_SHARE)
    encoder.to(memory_format=torch.contiguous_format)


def shifted(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Moves each image a little, and repeats its edge. Unlike a flip, a crop or a tint, that changes no label."""
    size = pixels.shape[1]
    most = round(size * _MOST_SHIFT)
    padded = np.pad(pixels, ((0, 0), (most, most), (most, most), (0, 0)), mode="edge")
    corners = random.integers(2 * most + 1, size=(len(pixels), 2))
    return np.stack(
        [image[top : top + size, left : left + size] for image, (top, left) in zip(padded, corners, strict=True)]
    )


def field_loss(outputs: tuple[Tensor, ...], labels: list[Tensor]) -> Tensor:
    """The sum over the known cells, for each image."""
    terms = []
    for logits, codes in zip(outputs, labels, strict=True):
        if codes.ndim == 2:
            each = F.binary_cross_entropy_with_logits(logits, codes.float(), reduction="none")
            terms.append((each.sum(dim=1) * codes.any(dim=1)).sum())
        else:
            terms.append(
                F.cross_entropy(logits, codes, ignore_index=BLANK, reduction="sum", label_smoothing=_SMOOTHING)
            )
    return torch.stack(terms).sum() / len(labels[0])
