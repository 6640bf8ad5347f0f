"""Vectors for labels and prompts, from a GloVe-format file or a text encoder."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from novelpair.backbones.hub import full_name, load_transformer, locate_with, read_json
from novelpair.compute.devices import has_fast_bfloat16
from novelpair.errors import NovelpairError, first_line, some
from novelpair.io.files import existing_path
from novelpair.progress import log, progress

_TEXTS_AT_ONCE = 64
_TOKENIZER_FILES = ("tokenizer*.json", "vocab.*", "*.model")


def as_words(label: str) -> str:
    """`Boots.Mid-Calf` as "boots mid calf"."""
    return " ".join(re.split(r"[\s._-]+", label.lower())).strip()


def word_vectors(source: str, labels: Sequence[str], size: int | None = None) -> NDArray[np.float32]:
    """[labels, size]. Longer vectors are projected onto their main directions."""
    texts = [as_words(label) for label in labels]
    if Path(source).expanduser().is_file() or source.endswith((".txt", ".vec")):
        vectors = _from_file(existing_path(source), texts)
    else:
        vectors = text_vectors(source, texts)
        # Unit vectors would be dwarfed by the steps that suit GloVe's, whose length is about 6.
        vectors = 6 * vectors
    size = size or vectors.shape[1]
    if vectors.shape[1] > size:
        vectors = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:size].T
    if vectors.shape[1] < size:
        # Padding with zeros would leave columns that never get a gradient. A rotation keeps the inner products.
        rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(size, vectors.shape[1])))
        vectors = vectors @ rotation.T
    return vectors.astype(np.float32)


def _from_file(path: Path, texts: list[str]) -> NDArray[np.float32]:
    """The mean of each text's words."""
    wanted = {word for text in texts for word in text.split()}
    found: dict[str, NDArray[np.float32]] = {}
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            word, *values = line.split(maxsplit=1) or [""]
            is_header = number == 1 and len(line.split()) == 2  # word2vec and fastText begin with two counts
            if word.lower() in wanted and word.lower() not in found and not is_header:
                try:
                    found[word.lower()] = vector = np.array(values[0].split(), dtype=np.float32)
                    if len(vector) != len(next(iter(found.values()))) or not np.isfinite(vector).all():
                        raise ValueError
                except (ValueError, IndexError):
                    raise NovelpairError(f"{path}, row {number}: not a word and as many numbers as the rest.") from None
    if not found:
        raise NovelpairError(f"{path} has none of the labels' words. Give a text file in GloVe's format.")
    known = [[found[word] for word in text.split() if word in found] for text in texts]
    if missing := [text for text, vectors in zip(texts, known, strict=True) if not vectors]:
        log.warning("%s has no vector for %s; they start from random ones.", path, some(missing))
    table, random = np.stack(list(found.values())), np.random.default_rng(0)
    rows = [np.mean(vectors, axis=0) if vectors else random.normal(0, table.std(), table.shape[1]) for vectors in known]
    return np.array(rows, dtype=np.float32)


def joint_size(folder: Path) -> int | None:
    """The size of the space that a model's images and texts share. None if it has no text tower."""
    config = read_json(folder / "config.json")
    if (text := config.get("text_config")) is None:
        return None
    return int(config.get("projection_dim") or text.get("projection_size") or text.get("hidden_size", 768))


def load_text_model(folder: Path) -> tuple[Any, Any]:
    """The tokenizer and the model."""
    from transformers import AutoTokenizer

    model = load_transformer(folder)
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # As many types as there are tokenizers.
        raise NovelpairError(f"{folder} has no usable tokenizer: {first_line(error)}") from error
    if len(tokenizer) <= len(tokenizer.all_special_tokens):  # What transformers makes of missing files.
        raise NovelpairError(f"{folder} has no tokenizer files. Download the whole model.")
    return tokenizer, model


@functools.lru_cache(maxsize=1)
def _text_model(folder: Path, device: str) -> tuple[Any, Any]:
    tokenizer, model = load_text_model(folder)
    return tokenizer, model.to(device)


def text_vectors(name: str, texts: Sequence[str], device: str = "cpu", exact: bool = True) -> NDArray[np.float32]:
    """Unit vectors: in the joint space of a model such as SigLIP or CLIP, else the mean of the tokens.

    Unless they must be `exact`, they are computed in bfloat16 where that is faster.
    """
    import torch

    tokenizer, model = _text_model(locate_with(full_name(name), _TOKENIZER_FILES), device)
    in_bfloat16 = torch.autocast(
        model.device.type, torch.bfloat16, enabled=not exact and has_fast_bfloat16(model.device)
    )
    parts = []
    with torch.inference_mode(), in_bfloat16, progress("Encoding text", len(texts)) as advance:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            try:
                parts.append(_encode(tokenizer, model, list(texts[start : start + _TEXTS_AT_ONCE])))
            except Exception as error:  # Whatever a model raises when it is given something it does not take.
                raise NovelpairError(f"{name} does not work as a text encoder: {first_line(error)}") from error
            advance(len(parts[-1]))
    if not (vectors := torch.cat(parts).float().cpu()).isfinite().all():
        raise NovelpairError(f"{name} lacks some of its text network's weights. Choose another model.")
    return torch.nn.functional.normalize(vectors).numpy().copy()


def _encode(tokenizer: Any, model: Any, texts: list[str]) -> Any:
    if not hasattr(model, "get_text_features"):
        tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt").to(model.device)
        return (model(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(1)
    tokens, mask = tower_inputs(tokenizer, model, texts)
    return model.get_text_features(tokens, attention_mask=mask).pooler_output


def tower_inputs(tokenizer: Any, model: Any, texts: list[str]) -> tuple[Any, Any]:
    """The token ids and the attention mask, for a model that shares a space with images."""
    # SigLIP reads its last position, and was trained with every text padded to the full length, unmasked.
    padded = model.config.model_type.startswith("siglip")
    length, padding = model.config.text_config.max_position_embeddings, "max_length" if padded else "longest"
    tokens = tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
    tokens = tokens.to(model.device)
    return tokens["input_ids"], None if padded else tokens["attention_mask"]
