"""The text network of a backbone such as SigLIP or CLIP: frozen, but differentiable in the prompt's vectors."""

import functools
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from novelpair.backbones.encoders.text import joint_size, load_text_model, tower_inputs
from novelpair.compute.devices import has_fast_bfloat16
from novelpair.errors import NovelpairError

_TOKENS_AT_ONCE = 8192  # Their activations take 2 to 3 GB in a base-sized network.
_STAND_IN = "the"  # One token in the vocabularies of CLIP and SigLIP, which "a" is not.


class TextTower:
    """A backbone's text network. `Task.text_tower` gives it.

    Its weights are frozen. It is not a torch module, so a method that holds it does not save it.

    Attributes:
        size: E, the size of the space that texts share with images.
        width: W, the size of a token's vector.
        scale: What the backbone multiplies a cosine by to make a logit.
    """

    size: int
    width: int
    scale: float

    def __init__(self, folder: Path, device: torch.device) -> None:
        tokenizer, model = load_text_model(folder)
        if not (hasattr(model, "text_model") and hasattr(model, "logit_scale")):
            raise NovelpairError(f"{folder} is not a CLIP or SigLIP model. Use --backbone siglip-base.")
        model.vision_model = None
        self._folder = folder
        self._tokenizer = tokenizer
        self._model = model.requires_grad_(False).to(device)
        self._device = device
        self._table = model.text_model.get_input_embeddings()
        self.size = joint_size(folder) or 0
        self.width = self._table.embedding_dim
        self.scale = float(model.logit_scale.exp())

    def __deepcopy__(self, memo: object) -> "TextTower":
        """It never changes, so the copies of a method share it."""
        return self

    def embed(self, texts: Sequence[str]) -> Tensor:
        """Find a starting vector for each of some words: the mean of its tokens' vectors.

        Args:
            texts: N words or short phrases.

        Returns:
            [N, W].
        """
        vectors = []
        for text in texts:
            tokens = self._tokens(text) or self._tokens(_STAND_IN)  # Some tokenizers drop punctuation altogether.
            vectors.append(self._table.weight[tokens].mean(dim=0))
        return torch.stack(vectors)

    def encode(self, vectors: Tensor, before: str = "", after: str = "") -> Tensor:
        """Encode prompts in which vectors stand in place of words. Gradients flow back to the vectors.

        Args:
            vectors: [P, K, W]: for each of P prompts, K vectors in a row.
            before: The text that comes before them, such as "a photo of".
            after: The text that follows them.

        Returns:
            [P, E] unit vectors.
        """
        tokens, mask, start = self._template(before, vectors.shape[1], after)
        parts: list[Tensor] = []
        for part in vectors.split(max(1, _TOKENS_AT_ONCE // tokens.shape[1])):
            if parts and torch.is_grad_enabled():  # Computing these again in the backward pass bounds the memory.
                parts.append(checkpoint(self._run, part, tokens, mask, start, use_reentrant=False))
            else:
                parts.append(self._run(part, tokens, mask, start))
        encoded = torch.cat(parts)
        if not encoded.isfinite().all() and vectors.isfinite().all():
            raise NovelpairError(f"{self._folder} lacks some of its text network's weights. Choose another model.")
        return F.normalize(encoded)

    def _tokens(self, text: str) -> list[int]:
        """As within a sentence: some tokenizers spell a word differently after a space."""
        return list(self._tokenizer(f" {text}", add_special_tokens=False)["input_ids"])

    def _template(self, before: str, count: int, after: str) -> tuple[Tensor, Tensor | None, int]:
        """The tokens [1, T] and the mask of a prompt with stand-ins for the vectors, and the first stand-in's place."""
        before = before.strip()
        text = before + f" {_STAND_IN}" * count + after
        tokens, mask = tower_inputs(self._tokenizer, self._model, [text])
        start = len(self._tokenizer(before)["input_ids"]) - 1  # All but the end token.
        if tokens[0, start : start + count].tolist() != self._tokens(_STAND_IN) * count:
            raise NovelpairError(
                f'The labels cannot be placed between "{before}" and "{after}". Shorten the prompt, and put spaces '
                "around {pair}."
            )
        return tokens, mask, start

    def _run(self, vectors: Tensor, tokens: Tensor, mask: Tensor | None, start: int) -> Tensor:
        """transformers takes only token ids here, so the vectors replace the stand-ins as they leave the table."""

        def fill(_table: object, _tokens: object, looked_up: Tensor) -> Tensor:
            return torch.cat([looked_up[:, :start], vectors, looked_up[:, start + vectors.shape[1] :]], dim=1)

        tokens = tokens.repeat(len(vectors), 1)
        mask = None if mask is None else mask.repeat(len(vectors), 1)
        in_bfloat16 = torch.autocast(self._device.type, torch.bfloat16, enabled=has_fast_bfloat16(self._device))
        with self._table.register_forward_hook(fill), in_bfloat16:
            return self._model.get_text_features(tokens, attention_mask=mask).pooler_output.float()


@functools.lru_cache(maxsize=1)
def text_tower(folder: Path, device: torch.device) -> TextTower:
    return TextTower(folder, device)
