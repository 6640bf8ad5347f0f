"""The differentiable text tower, CSP, and zero-shot's prompts, on small random CLIP and SigLIP networks."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from samples import ROOT

import novelpair
from novelpair.backbones.encoders import text, text_tower
from novelpair.backbones.preprocessing import feature_spec
from novelpair.labels.vocabulary import Vocabulary
from novelpair.methods import registry
from novelpair.methods.base import Task
from novelpair.methods.blocks import prompts
from novelpair.methods.csp import CSP, CSPSettings
from novelpair.methods.examples import Examples
from novelpair.methods.zero_shot import ZeroShot, ZeroShotSettings

CPU = torch.device("cpu")
LABELS = Vocabulary(("Navy.Blue", "green", "red"), ("bar", "disc"))
SEEN = torch.tensor([[0, 0], [0, 1], [1, 0], [2, 1]])


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    torch.manual_seed(0)
    for module in text, text_tower:
        monkeypatch.setattr(module, "has_fast_bfloat16", lambda device: False)


@pytest.fixture(params=["clip", "siglip"])
def folder(request):
    return request.getfixturevalue(request.param)


def task_for(folder, vocabulary=LABELS):
    return Task(vocabulary, SEEN, text.joint_size(Path(folder)), feature_spec(folder, "pooled"))


def prepared_csp(folder, **settings):
    method = CSP(task_for(folder), CSPSettings(**{"dropout": 0} | settings))
    pairs = torch.randint(4, (30,))
    examples = Examples(torch.randn(30, method.task.feature_size), SEEN[pairs], pairs, SEEN)
    with torch.no_grad():
        method.prepare(examples)
        method.changes.normal_(std=0.02)
    return method, examples.batch(torch.arange(30))


def test_a_words_own_vector_gives_the_written_prompt(folder):
    tower = task_for(folder).text_tower(CPU)
    vectors = tower.embed(["red", "bar", "green", "disc"]).view(2, 2, tower.width)
    for before, after in ("a photo of ", "."), ("", ""):
        written = text.text_vectors(folder, [f"{before}red bar{after}", f"{before}green disc{after}"])
        np.testing.assert_allclose(tower.encode(vectors, before, after), written, atol=1e-5)
    with pytest.raises(novelpair.NovelpairError, match="Shorten the prompt"):
        tower.encode(vectors, "a photo of " * 5)


@pytest.mark.parametrize("tokens_at_once", [8192, 16])
def test_csp(folder, tokens_at_once, monkeypatch):
    """The naive version writes the learnt vectors over two words of the network's own table, one pair at a time."""
    monkeypatch.setattr(text_tower, "_TOKENS_AT_ONCE", tokens_at_once)
    method, batch = prepared_csp(folder)
    network = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    table = network.text_model.embeddings.token_embedding.weight.detach()
    names = [["navy", "blue"], ["green"], ["red"], ["bar"], ["disc"]]
    words = torch.stack([table[tokenizer.convert_tokens_to_ids(name)].mean(dim=0) for name in names]) + method.changes
    padding = "max_length" if "siglip" in network.config.model_type else False
    tokens = tokenizer(["a photo of teal star"], padding=padding, max_length=16, return_tensors="pt")["input_ids"]
    columns = []
    for attribute, object_ in SEEN.tolist():
        changed = table.clone()
        changed[tokenizer.convert_tokens_to_ids(["teal", "star"])] = words[[attribute, 3 + object_]]
        weights = {"embeddings.token_embedding.weight": changed}
        vector = torch.func.functional_call(network.text_model, weights, (tokens,)).pooler_output
        vector = getattr(network, "text_projection", torch.nn.Identity())(vector)
        columns.append(network.logit_scale.exp().squeeze() * F.cosine_similarity(batch.features, vector))
    logits = torch.stack(columns, dim=1)
    expected = (logits.logsumexp(dim=1) - logits[torch.arange(30), batch.pairs]).mean()

    actual = method.losses(batch)["composition"]
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    gradients = [torch.autograd.grad(loss, method.changes)[0] for loss in (actual, expected)]
    assert gradients[0].abs().amax(dim=1).min() > 0
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_csp_encodes_a_pair_again_after_a_step(clip):
    method, batch = prepared_csp(clip, dropout=0.5)
    method.eval().encode_pairs(SEEN)
    assert method.is_encoded.sum() == 4
    method.train().losses(batch)
    with torch.no_grad():
        method.changes.normal_(std=0.02)
    method.scoring_choices()
    pairs = torch.from_numpy(LABELS.all_pairs())
    torch.testing.assert_close(method.prompts.flatten(0, 1), method.eval().prompt_vectors(pairs))


def test_csp_tags_without_its_text_tower(siglip, photos, tmp_path):
    backbone = shutil.copytree(siglip, tmp_path / "backbone")
    model = novelpair.train(photos, method="csp", backbone=str(backbone), settings={"epochs": 2})
    model.save(tmp_path / "model")
    assert set(model.head.weights) == {"feature_mean", "feature_scale", "names", "changes", "prompts", "is_encoded"}
    shutil.rmtree(backbone)
    vectors = np.random.default_rng(0).normal(size=(5, 32))
    assert novelpair.load(tmp_path / "model").predict(vectors, top_k=12) == model.predict(vectors, top_k=12)


def test_csp_keeps_the_rate_and_the_checkpoint_that_validate_best(siglip, photos):
    def trained(**settings):
        return novelpair.train(photos, method="csp", backbone=siglip, settings={"steps": 15, **settings})

    by_rate = {rate: trained(learning_rate=rate) for rate in (0.05, 0.3)}
    figures = {rate: model.summary.validation for rate, model in by_rate.items()}
    assert figures[0.05] != figures[0.3]
    chosen = trained()
    assert chosen.head.settings["learning_rate"] == max(figures, key=figures.get)
    assert chosen.summary.validation == max(figures.values())
    for model in by_rate.values():
        validated = [epoch for epoch in model.history if epoch.validation is not None]
        best = max(validated, key=lambda epoch: epoch.validation)
        assert len(validated) == 5
        assert (model.summary.epochs, model.summary.validation) == ([best.epoch], best.validation)
    assert any(model.summary.epochs < [15] for model in by_rate.values()), "or keeping the last would pass too"


def test_csps_seeds_differ_though_one_batch_holds_every_photo(siglip, photos):
    options = {"method": "csp", "backbone": siglip, "settings": {"steps": 3, "learning_rate": 0.3, "select": "last"}}
    first, second = (novelpair.train(photos, seed=seed, **options).head.weights["changes"] for seed in (0, 1))
    assert np.linalg.norm(first - second) > 0.1 * np.linalg.norm(first)


def test_the_manuals_plugin_learns_its_prefix(siglip, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_METHODS", dict(registry._METHODS))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/methods.md").read_text(), re.DOTALL)
    exec(next(code for code in examples if "SoftPrefix" in code), {"novelpair": novelpair, "torch": torch, "CSP": CSP})
    novelpair.train(photos, method="soft-prefix", backbone=siglip, settings={"steps": 2}).save(tmp_path / "model")
    method = novelpair.load(tmp_path / "model").engine.torch_method()
    start = method.task.text_tower(CPU).embed(["a", "photo", "of"])
    assert (method.prefix != start).any(dim=1).all()


def test_csp_needs_a_text_tower(vectors):
    with pytest.raises(novelpair.NovelpairError, match="csp needs images and a backbone with a text tower"):
        novelpair.train(vectors, method="csp")


def many_labels(attributes, objects):
    """Each is four words that the small tokenizer knows."""
    words = ["bar", "blue", "disc", "green", "red", "ring"]
    names = [" ".join(words[number // 6**place % 6] for place in (3, 2, 1, 0)) for number in range(100)]
    return Vocabulary(tuple(names[:attributes]), tuple(names[:objects]))


def zero_shot_codes(task, pairs, **settings):
    method = ZeroShot(task, ZeroShotSettings(**settings))
    method.prepare(None)
    loaded = ZeroShot(task, ZeroShotSettings())
    loaded.load_state_dict(method.state_dict())
    return loaded.encode_pairs(torch.tensor(pairs))[0]


def test_zero_shot_encodes_each_of_many_pairs_once(clip, tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path))
    encoded = []

    def counted(name, texts, *arguments):
        encoded.extend(texts)
        return text.text_vectors(name, texts, *arguments)

    monkeypatch.setattr(prompts, "text_vectors", counted)
    vocabulary = many_labels(41, 50)
    expected = text.text_vectors(clip, [f"a photo of {vocabulary.attributes[40]} {vocabulary.objects[7]}."])
    np.testing.assert_allclose(zero_shot_codes(task_for(clip, vocabulary), [[40, 7]]), expected, atol=1e-5)
    assert len(encoded) == 41 * 50
    np.testing.assert_allclose(zero_shot_codes(task_for(clip, many_labels(41, 51)), [[40, 7]]), expected, atol=1e-5)
    assert len(encoded) == 41 * 51


def test_a_zero_shot_model_with_a_prompt_for_each_label_adds_them(clip):
    """That is what earlier releases stored above 2,000 pairs."""
    vocabulary = many_labels(41, 50)
    both = text.text_vectors(clip, [f"a photo of {vocabulary.attributes[40]}.", f"a photo of {vocabulary.objects[7]}."])
    (code,) = zero_shot_codes(task_for(clip, vocabulary), [[40, 7]], most_prompts=2000)
    np.testing.assert_allclose(code, both.sum(axis=0) / np.linalg.norm(both.sum(axis=0)), atol=1e-5)
