"""Finds pretrained weights: in a folder, in the Hugging Face cache, or by downloading them."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from novelpair.backbones.cache import digest_memo, file_identity
from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError, first_line, suggestion
from novelpair.progress import log

ALIASES = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet18-papers": "microsoft/resnet-18",
    "dinov2-small": "facebook/dinov2-small",
    "siglip-base": "google/siglip-base-patch16-224",
    "siglip2-base": "google/siglip2-base-patch16-224",
}
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_SMALL_FILES = ["*.json", "*.model", "*.txt"]


def full_name(name: str) -> str:
    """A hub repository's name, or a folder's absolute path."""
    if name in ALIASES:
        return ALIASES[name]
    if (folder := Path(name).expanduser()).is_dir() or name.startswith((".", "~")) or folder.is_absolute():
        return os.path.abspath(folder)
    if "/" in name:
        return name
    import timm

    with suppress(RuntimeError):
        if timm.is_model(name) and (record := timm.get_pretrained_cfg(name)) and record.hf_hub_id:
            return str(record.hf_hub_id)
    raise NovelpairError(f'Unknown backbone "{name}". {suggestion(name, [*ALIASES, *timm.list_pretrained()])}')


def weight_files(folder: Path) -> list[Path]:
    return next((files for pattern in _WEIGHTS if (files := sorted(folder.glob(pattern)))), [])


def locate(name: str) -> Path:
    """The folder that holds the weights. The network is used only for what is not here yet."""
    if os.path.isabs(name):
        if not _is_complete(Path(name)):
            raise NovelpairError(f"{name} is not a model folder: it needs config.json and model.safetensors.")
        return Path(name)
    return _cached(name) or _download(name)


def locate_with(name: str, patterns: Sequence[str]) -> Path:
    """As `locate`, for a model that also needs a file that matches one of the patterns.

    Other programs leave only a model's configuration and weights in the hub's cache. The rest is then downloaded.
    """
    folder = locate(name)
    if os.path.isabs(name) or any(any(folder.glob(pattern)) for pattern in patterns):
        return folder
    return _download_preferring(name, folder.name)


def _cached(name: str, revision: str | None = None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except (ValueError, OSError):  # Not a repository's name, or no cache to read. Downloading says which.
        return None
    if isinstance(config, str) and _is_complete(Path(config).parent):
        return Path(config).parent
    return None


def _download_preferring(name: str, revision: str | None) -> Path:
    """That revision, or else the newest: a mirror may serve no other, and a repository's history can be rewritten."""
    if revision:
        with suppress(NovelpairError):
            return _download(name, revision)
    return _download(name)


def _download(name: str, revision: str | None = None) -> Path:
    from huggingface_hub import snapshot_download

    log.info("Downloading %s from Hugging Face.", name)
    try:
        # The weights come last, so that their presence shows that a download finished.
        for patterns in _SMALL_FILES, *_WEIGHTS:
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*"))
            if _is_complete(folder):
                return folder
        reason = "it has no PyTorch weights"
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and OSError.
        reason = type(error).__name__
    raise NovelpairError(
        f"{name} is not on this machine, or only in part, and could not be downloaded ({reason}). Check the name. To "
        f'work offline, run "hf download {name}" where there is a network, and copy ~/.cache/huggingface here.'
    )


def _is_complete(folder: Path) -> bool:
    shards = read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    return bool(weight_files(folder)) and all((folder / name).is_file() for name in {"config.json", *shards})


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError):
        raise NovelpairError(f"{path} is damaged. Download it again.") from None


def weights_digest(folder: Path) -> str:
    total = hashlib.sha256(json.dumps(read_json(folder / "config.json"), sort_keys=True).encode())
    with closing(digest_memo()) as memo:
        for path in weight_files(folder):
            identity = file_identity(path)
            if not (identity and (digest := memo.get([identity]).get(identity))):
                with open(path, "rb") as file:
                    digest = hashlib.file_digest(file, "sha256").digest()
                memo.put({identity: digest} if identity else {})
            total.update(digest)
    return total.hexdigest()


def load_transformer(folder: Path) -> Any:
    """In fp32 and for inference. Code that comes with a model is never run.

    transformers draws at random the weights that a checkpoint lacks. Here they are NaN, so that their use shows.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype="float32", trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # A damaged or foreign folder fails in many ways.
        raise NovelpairError(f"transformers cannot load {folder}: {first_line(error)}") from error
    for name, weight in model.named_parameters():
        if name in loading["missing_keys"] and weight.min() < weight.max():
            weight.data.fill_(float("nan"))
    return model.eval()


def weights_folder(spec: FeatureSpec) -> Path:
    """Where the very weights that `spec` names are."""
    for folder in _places(spec):
        if folder and weights_digest(folder) == spec.weights:
            return folder
    revision = f" (revision {spec.revision})" if spec.revision else ""
    raise NovelpairError(
        f"The weights of {spec.backbone} differ from those the model was trained on{revision}. Give --backbone a "
        "folder with the original weights, or train again."
    )


def _places(spec: FeatureSpec) -> Iterator[Path | None]:
    """Where its weights may be. The network comes last."""
    if os.path.isabs(spec.backbone) or not spec.revision:
        yield locate(spec.backbone)
        return
    yield _cached(spec.backbone, spec.revision)
    yield _cached(spec.backbone)
    yield _download_preferring(spec.backbone, spec.revision)
