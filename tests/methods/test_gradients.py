"""A weight that no gradient reaches never learns, and no accuracy on easy data shows it."""

import numpy as np
import pytest
import torch

from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.methods.registry import BUILT_IN, method_named
from novelpair.training.loop import examples_for, optimizer_for, train_step
from novelpair.training.photo_heads import task_of

NEED_A_TEXT_TOWER = "zero-shot", "csp"  # test_prompts.py checks what csp learns.


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in NEED_A_TEXT_TOWER])
def test_gradients_reach_most_weights(name, vectors, tmp_path):
    """With word vectors that are far narrower than the embedding, as those of a few labels are."""
    random = np.random.default_rng(0)
    names = [*vectors.vocabulary.attributes, *vectors.vocabulary.objects]
    lines = [" ".join([word, *map(str, random.normal(size=6))]) for word in names]
    (tmp_path / "words.txt").write_text("\n".join(lines))
    kind = method_named(name)
    wanted = {"words": str(tmp_path / "words.txt"), "embedding_size": 60, "graph_size": 64, "weight_decay": 0}
    settings = kind.settings_type.parse({key: wanted[key] for key in wanted.keys() & kind.settings_type.model_fields})
    train = embed_dataset(vectors, None).part("train")
    torch.manual_seed(0)
    method = kind(task_of(train, None), settings)
    examples = examples_for(method, train)
    with torch.no_grad():
        method.prepare(examples)
    optimizer = optimizer_for(method.train(), method.stages(examples)[0])
    weights = {key: value for key, value in method.named_parameters() if value.requires_grad}
    reached = {key: torch.zeros_like(value, dtype=torch.bool) for key, value in weights.items()}
    method.begin_epoch(0, 0)
    for _ in range(3):
        train_step(method, examples, torch.randperm(len(examples))[:200], optimizer)
        for key, value in weights.items():
            if value.grad is not None:
                reached[key] |= value.grad != 0
    assert torch.cat([mask.flatten() for mask in reached.values()]).float().mean() > 0.5
    # A layer whose loss has no weight is unused as a whole. One that is used must not be mostly dead.
    shares = {key: float(mask.float().mean()) for key, mask in reached.items() if mask.ndim > 1 and mask.any()}
    assert min(shares.values()) > 0.4, shares
