"""CGE and KG-SP against literal versions of their formulas."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import with_labels

from novelpair import NovelpairError, benchmark
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.labels.vocabulary import Vocabulary
from novelpair.methods.base import Task
from novelpair.methods.cge import CGE, CGESettings
from novelpair.methods.kgsp import KGSP, KGSPSettings
from novelpair.methods.registry import BUILT_IN, method_named
from novelpair.training.loop import examples_for
from novelpair.training.photo_heads import task_of

SMALL = {"hidden_size": 12, "second_hidden_size": 10}
GRAPH = SMALL | {"embedding_size": 8, "graph_size": 14}


def build(kind, settings, data):
    """A method in float64 without dropout, and a batch for it."""
    torch.manual_seed(0)
    images = embed_dataset(data.part("train"), None)
    method = kind(task_of(images, None), kind.settings_type.parse(settings))
    examples = examples_for(method, images)
    method.prepare(examples)
    examples.features.data = examples.features.double()
    return method.double().eval(), examples.batch(torch.randperm(len(examples))[:60])


def assert_same(actual, expected, method):
    torch.testing.assert_close(actual, expected)
    parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
    gradients = [
        torch.autograd.grad(value.sum(), parameters, retain_graph=True, materialize_grads=True)
        for value in (actual, expected)
    ]
    torch.testing.assert_close(*gradients)


def dense_graph_codes(method, listeners):
    """The codes of the seen pairs, then of `listeners`, by the whole adjacency matrix. A row is a node's inbox."""
    words = [*method.words.attributes.weight, *method.words.objects.weight]
    pairs = [*method.seen.tolist(), *listeners]
    nodes = list(words)
    adjacency = torch.eye(len(words) + len(pairs), dtype=torch.float64)
    for number, (attribute, object_) in enumerate(pairs):
        node = len(nodes)
        object_ += method.task.attributes
        nodes.append((words[attribute] + words[object_]) / 2)
        adjacency[node, node] = float(method.settings.pair_loops)
        adjacency[node, [attribute, object_]] = 1
        if number < len(method.seen):
            adjacency[attribute, [object_, node]] = 1
            adjacency[object_, [attribute, node]] = 1
    adjacency /= adjacency.sum(dim=1, keepdim=True)
    hidden = F.relu(adjacency @ torch.stack(nodes) @ method.first.weight.T + method.first.bias)
    codes = adjacency @ hidden @ method.second.weight.T + method.second.bias
    return (codes / codes.norm(dim=1, keepdim=True))[len(words) :]


@pytest.mark.parametrize("pair_loops", [False, True])
def test_cge(pair_loops, vectors):
    method, batch = build(CGE, GRAPH | {"pair_loops": pair_loops}, vectors)
    scores = method.image(batch.features) @ dense_graph_codes(method, []).T
    expected = (scores.exp().sum(dim=1).log() - scores[torch.arange(60), batch.pairs]).mean()
    assert_same(method.losses(batch)["composition"], expected, method)

    every_pair = method.task.vocabulary.all_pairs()
    codes = dense_graph_codes(method, every_pair.tolist())[len(method.seen) :]
    torch.testing.assert_close(method.encode_pairs(torch.from_numpy(every_pair))[0], codes)


def test_cges_graph_grows_with_the_seen_pairs_only():
    """An adjacency matrix over these nine million pairs could not be held."""
    names = tuple(f"{number:04d}" for number in range(3000))
    seen = torch.arange(3000)[:, None].repeat(1, 2)
    method = CGE(Task(Vocabulary(names, names), seen, 4), CGESettings(**GRAPH, pair_loops=True)).eval()
    (codes,) = method.encode_pairs(torch.tensor([[0, 2999], [2999, 0]]))
    assert not torch.allclose(codes[0], codes[1])


@pytest.fixture
def words(tmp_path):
    """A GloVe-format file, and the cosine of each attribute to each object."""
    table = np.random.default_rng(0).normal(size=(10, 3))
    names = [f"{side}{number}" for side in "ao" for number in range(5)]
    lines = [" ".join([name, *map(str, row)]) for name, row in zip(names, table, strict=True)]
    (tmp_path / "words.txt").write_text("\n".join(lines))
    units = table / np.linalg.norm(table, axis=1, keepdims=True)
    return str(tmp_path / "words.txt"), torch.tensor(units[:5] @ units[5:].T)


def with_blanks(data, share):
    labels = data.labels.copy()
    labels[(np.random.default_rng(0).random(labels.shape) < share) & (data.splits == "train")[:, None]] = -1
    return with_labels(data, labels)


@pytest.mark.parametrize("share", [0.0, 0.2, 0.7])
def test_kgsp(share, vectors, words, monkeypatch):
    file, cosines = words
    method, batch = build(KGSP, SMALL | {"words": file, "lambda_guessed": 0.5}, with_blanks(vectors, share))
    drawn_from = []

    def least_likely(chances, count):
        drawn_from.extend(chances)
        return chances.argmin(dim=1, keepdim=True)

    monkeypatch.setattr(torch, "multinomial", least_likely)
    losses = method.losses(batch)

    labels = torch.stack([batch.attributes, batch.objects], dim=1).tolist()
    guessed = 0
    for column, name in enumerate(["attribute", "object"]):
        known_terms = []
        guessed_terms = []
        for logits, row in zip(method.classifiers[column](batch.features), labels, strict=True):
            surprise = -(logits.exp() / logits.exp().sum()).log()
            if row[column] != -1:
                known_terms.append(surprise[row[column]])
            elif row[1 - column] != -1:
                feasibility = cosines[:, row[1]] if name == "attribute" else cosines[row[0]]
                weights = (feasibility.clamp(min=0) * logits.detach()).exp()
                chances = drawn_from.pop(0)
                torch.testing.assert_close(chances, weights / weights.sum())
                guessed_terms.append(surprise[chances.argmin()])
        assert_same(losses[name], sum(known_terms) / len(known_terms), method)
        guessed += sum(guessed_terms) / max(len(guessed_terms), len(known_terms))
    assert ("guessed" in losses) == (share > 0)
    if share:
        assert_same(losses["guessed"], 0.5 * guessed, method)


def test_kgsp_takes_a_batch_in_which_no_row_has_an_attribute(vectors, words):
    method, batch = build(KGSP, SMALL | {"words": words[0]}, vectors)
    blank = torch.full_like(batch.pairs, -1)
    losses = method.losses(replace(batch, attributes=blank, pairs=blank))
    assert losses["attribute"] == 0 and losses["guessed"].isfinite()


def test_kgsp_rules_out_the_unseen_pairs_whose_words_are_far_apart(vectors, words):
    file, cosines = words
    method, batch = build(KGSP, SMALL | {"words": file, "threshold": 0.1}, vectors)
    pairs = torch.from_numpy(method.task.vocabulary.all_pairs())
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(pairs))
    attributes, objects = (classifier(batch.features).softmax(dim=1) for classifier in method.classifiers)
    cases = set()
    for column, (attribute, object_) in enumerate(pairs.tolist()):
        case = bool(cosines[attribute, object_] < 0.1), [attribute, object_] in method.seen.tolist()
        product = attributes[:, attribute] * objects[:, object_]
        torch.testing.assert_close(scores[:, column], -torch.ones_like(product) if case == (True, False) else product)
        cases.add(case)
    assert len(cases) == 4
    with pytest.raises(NovelpairError, match="needs word vectors"):
        KGSPSettings.parse({"threshold": 0.1})


def test_every_method_with_words_takes_random_ones(vectors, tmp_path):
    """One --set reaches all of a table's rows."""
    methods = [name for name in BUILT_IN if "words" in method_named(name).settings_type.model_fields]
    settings = {"words": "random", "epochs": 1, "embedding_size": 8, "graph_size": 8, "modules": 2}
    table = benchmark(vectors, out=tmp_path, methods=methods, seeds=1, settings=settings)
    assert "kgsp" in methods
    assert [line.runs for line in table.lines] == [1] * len(methods)
