"""Losses against naive, literal versions of the papers' equations, in values and in gradients."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import catalogue

from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.methods import canet, compcos, ivr
from novelpair.methods.blocks import gaussian, layers
from novelpair.methods.blocks.hsic import conditional_hsic, conditional_hsic_with_labels
from novelpair.methods.examples import Batch, Partners
from novelpair.methods.registry import method_named
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.training.loop import examples_for, optimizer_for
from novelpair.training.photo_heads import task_of


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def build(vectors):
    """A method in float64 without dropout, and a batch for it."""

    def make(name, **settings):
        kind, images = method_named(name), embed_dataset(vectors.part("train"), None)
        method = kind(task_of(images, None), kind.settings_type.parse(settings))
        examples = examples_for(method, images)
        method.prepare(examples)
        examples.features.data = examples.features.double()
        return method.double().eval(), examples.batch(torch.randperm(len(examples))[:40])

    return make


def assert_same(actual, expected, parameters):
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-8)
    parameters = [parameter for parameter in parameters if parameter.requires_grad]
    ours, theirs = (
        torch.autograd.grad(value.sum(), parameters, retain_graph=True, materialize_grads=True)
        for value in (actual, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-5, atol=1e-6)


def naive_hsic(u, v, groups, count):
    total = 0
    for group in range(count):
        if (n := int((groups == group).sum())) > 1:
            centring = torch.eye(n, dtype=torch.float64) - 1 / n
            first, second = u[groups == group], v[groups == group]
            total = total + torch.trace(first @ first.T @ centring @ second @ second.T @ centring) / (n - 1) ** 2
    return total / count


def hinge(anchor, positive, negative, margin):
    return ((anchor - positive).norm(dim=1) - (anchor - negative).norm(dim=1) + margin).clamp(min=0).mean()


@pytest.mark.parametrize("sizes", [[5, 1, 0, 7], [200, 3, 100, 60, 129]])
def test_hsic(sizes):
    groups = torch.repeat_interleave(torch.tensor(sizes))[torch.randperm(sum(sizes))]
    u, v = (torch.randn(sum(sizes), width, dtype=torch.float64, requires_grad=True) for width in (4, 6))
    assert_same(conditional_hsic(u, v, groups, len(sizes)), naive_hsic(u, v, groups, len(sizes)), [u, v])
    labels = torch.randint(3, groups.shape)
    expected = naive_hsic(u, F.one_hot(labels).double(), groups, len(sizes))
    assert_same(conditional_hsic_with_labels(u, labels, groups, len(sizes)), expected, [u])


@pytest.mark.parametrize(("projected", "balanced"), [(True, False), (False, True)])
def test_causal(build, monkeypatch, projected, balanced):
    weights = {"lambda_ao": 2, "lambda_icore": 3, "lambda_ig": 5, "lambda_oh": 7, "lambda_rep": 11, "mu": 13}
    weights["attribute_independence"] = not projected  # As in the paper, and as in its released code.
    method, batch = build(
        "causal", hidden_size=8, projected=projected, balanced=balanced, prototype_layers=1, **weights
    )
    negatives = batch.negatives()
    monkeypatch.setattr(Batch, "negatives", lambda _: negatives)
    a, o, u = batch.attributes, batch.objects, method.projection(batch.features)
    phi, h = [encoder(u) for encoder in method.encoders], method.prototypes()

    def g(attributes, objects):
        return method.generator(torch.cat([h[0][attributes], h[1][objects]], dim=1)).relu()

    expected, distances = 2 * hinge(u, g(a, o), g(*method.seen[negatives].T), 0.5), 13 * (u - g(a, o)).square().sum(1)
    for i, y in enumerate((a, o)):
        w = (1 / batch.examples.labels[:, i].bincount()[y].double()) ** balanced
        attraction = (method.alignments[i](phi[i]) - h[i][y]).square().sum(1)
        each = attraction / 2 + 3 * F.cross_entropy(method.prototype_classifiers[i](h[i][y]), y, reduction="none")
        each = each + 5 * F.cross_entropy(method.generator_classifiers[i](g(a, o)), y, reduction="none")
        expected = expected + (w * each).sum() / w.sum() + 11 / 2 * naive_hsic(*phi, y, 5)
        if i == 1 or not projected:
            expected = expected + 7 / 2 * naive_hsic(phi[i], F.one_hot((o, a)[i], 5).double(), y, 5)
        distances = distances + attraction
    assert_same(sum(method.losses(batch).values()), expected, method.parameters())
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(torch.stack([a, o], dim=1)))
    torch.testing.assert_close(scores.diagonal(), -distances)


@pytest.mark.parametrize("stage", [0, 1])
def test_alternation_freezes_the_other_encoder(build, stage):
    method, batch = build("causal", hidden_size=8, projected=False, schedule="alternating", lambda_oh=1, lambda_rep=1)
    method.begin_epoch(stage, 0)
    losses = method.losses(batch)
    sum(losses.values()).backward()
    assert [encoder[0].weight.grad is not None for encoder in method.encoders] == [stage == 0, stage == 1]
    assert ("representation_independence" in losses) == (stage == 1)


@pytest.mark.parametrize(
    ("distance", "alpha", "kept"), [("squared", 1 / 6, 10), ("euclidean", 1 / 3, 8), ("cosine", 1 / 2, 6)]
)
def test_ivr(build, monkeypatch, distance, alpha, kept):
    """The mask by differentiating each sample's logit, and the penalty by differentiating twice."""
    method, batch = build(
        "ivr", hidden_size=8, embedding_size=12, distance=distance, alpha=alpha, lambda_rep=2, lambda_grad=3
    )
    drawn = [batch.partners(column) for column in (0, 1)]
    monkeypatch.setattr(Batch, "partners", lambda _, column: drawn[column])
    images = [batch, drawn[0][0], drawn[1][0]]
    v, c = [method.image(part.features) for part in images], method.composer(method.words(method.seen))
    expected = sum(
        F.cross_entropy(20 * F.cosine_similarity(v[i][:, None], c, dim=2), images[i].pairs) for i in range(3)
    )
    for branch, p, kind in (method.attribute, 1, "attributes"), (method.object, 2, "objects"):
        z, y = [branch.disentangler(vector) for vector in v], getattr(batch, kind)
        for i in range(3):
            expected = expected + F.cross_entropy(
                (branch.auxiliary if i == p else branch.main)(z[i]), getattr(images[i], kind)
            )
        sides = (branch.main, z[0]), (branch.auxiliary, z[p])
        slopes = [torch.autograd.grad(head(x)[torch.arange(40), y].sum(), x, retain_graph=True)[0] for head, x in sides]
        delta = (slopes[0] - slopes[1]).abs()
        mask = delta < delta.sort(dim=1).values[:, kept, None]
        assert torch.equal(mask.double(), ivr.invariant_channels(branch.main.weight, branch.auxiliary.weight, alpha)[y])
        gradients = []
        for head, x in sides:
            expected = expected + 2 * (loss := F.cross_entropy(head(mask * x), y))
            gradients.append(
                torch.cat(
                    [part.flatten() for part in torch.autograd.grad(loss, [*head.parameters()], create_graph=True)]
                )
            )
        first, second = gradients
        squared = (first - second).square().sum()
        gaps = {
            "squared": squared / 2,
            "euclidean": squared.sqrt(),
            "cosine": 1 - first @ second / first.norm() / second.norm(),
        }
        expected = expected + 3 * gaps[distance]
    assert_same(sum(method.losses(batch).values()), expected, method.parameters())


def test_ivr_can_scale_each_coordinate_across_the_seen_pairs(build):
    others = {"lambda_cls": 0, "lambda_rep": 0, "lambda_grad": 0}
    method, batch = build("ivr", hidden_size=8, embedding_size=6, similarity="across_pairs", **others)
    seen = method.composer(method.words(method.seen))
    lengths = torch.stack([sum(vector[i] ** 2 for vector in seen).sqrt() for i in range(6)])

    def similarities(features, pairs):
        return F.normalize(method.image(features)) @ (method.composer(method.words(pairs)) / lengths).T

    some = torch.tensor(method.task.vocabulary.all_pairs()[::3])
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(some))
    assert_same(scores, similarities(batch.features, some), method.parameters())

    torch.manual_seed(1)
    actual = method.losses(batch)["composition"]
    torch.manual_seed(1)
    images = [batch, batch.partners(0)[0], batch.partners(1)[0]]
    expected = sum(F.cross_entropy(20 * similarities(part.features, method.seen), part.pairs) for part in images)
    assert_same(actual, expected, method.parameters())


@pytest.mark.parametrize("same_start", [True, False])
def test_ivr_can_start_both_classifiers_alike(build, same_start):
    method, _ = build("ivr", hidden_size=8, embedding_size=6, same_start=same_start)
    for branch in method.attribute, method.object:
        assert torch.equal(branch.main.weight, branch.auxiliary.weight) == same_start
        assert torch.equal(branch.main.bias, branch.auxiliary.bias) == same_start
        assert branch.main.weight.data_ptr() != branch.auxiliary.weight.data_ptr(), "they must be free to part"


def test_ivr_masks_rows_without_a_partner():
    branch, settings = ivr.Branch(6, 3), ivr.IVRSettings(distance="euclidean")
    anchor, partner, labels, found = torch.randn(8, 6), torch.randn(8, 6), torch.arange(8) % 3, torch.arange(8) < 5
    masked = branch.invariance(anchor, partner, labels, found, settings)
    torch.testing.assert_close(masked, branch.invariance(anchor[:5], partner[:5], labels[:5], found[:5], settings))
    (nothing := sum(branch.invariance(anchor, partner, labels, found & False, settings))).backward()
    assert nothing == 0 and branch.main.weight.grad.isfinite().all()


def test_partners_are_uniform_over_eligible_images():
    labels = torch.tensor([[0, 0], [0, 1], [0, 0], [0, 2], [1, 1], [0, 2], [1, 1]])
    partners, found = Partners(labels, 0).draw(torch.tensor([1] * 4000 + [4]))
    assert (partners[-1], found[-1], found[:-1].all()) == (4, False, True)
    assert Counter(partners[:-1].tolist()) == pytest.approx(dict.fromkeys([0, 2, 3, 5], 1000), abs=100)


def test_attrop(build, monkeypatch):
    weights = {"lambda_aux": 2, "lambda_inverse": 3, "lambda_commutative": 5, "lambda_antonym": 7, "antonyms": "a0:a1"}
    method, batch = build("attrop", embedding_size=6, **weights)
    method.operators.data += 0.2 * torch.randn_like(method.operators)
    negatives, draws, draw = batch.negatives(), [], Partners.draw
    monkeypatch.setattr(Batch, "negatives", lambda _: negatives)
    monkeypatch.setattr(Partners, "draw", lambda *arguments: draws.append(draw(*arguments)) or draws[-1])
    actual = sum(method.losses(batch).values())

    def act(attributes, vectors, change=lambda matrix: matrix):
        return torch.stack([change(method.operators[a]) @ x for a, x in zip(attributes, vectors, strict=True)]).relu()

    a, v, e = batch.attributes, method.image(batch.features), method.words.objects.weight
    (b, k), c, r = (method.seen[rows, 0] for rows, _ in draws), act(a, e[batch.objects]), act(a, v, torch.inverse)
    expected = hinge(v, c, act(method.seen[negatives, 0], e[method.seen[negatives, 1]]), 0.5)
    expected += 2 * (
        F.cross_entropy(method.classifiers[0](c), a) + F.cross_entropy(method.classifiers[1](c), batch.objects)
    )
    expected += 3 * hinge(*(part[draws[0][1]] for part in (act(b, r), act(b, e[batch.objects]), c)), 0.5)
    expected += 5 * (act(a, act(k, e[batch.objects])) - act(k, c)).square().sum(1).mean()
    expected += 7 * (act(1 - a[a < 2], v[a < 2]) - r[a < 2]).square().sum(1).mean()
    assert_same(actual, expected, method.parameters())


def test_symnet(build):
    method, batch = build("symnet", embedding_size=6, hidden_size=8)
    torch.manual_seed(1)
    actual = method.losses(batch)
    torch.manual_seed(1)
    a, v = batch.attributes, method.image(batch.features)
    b = (a + torch.randint_like(a, 1, 5)) % 5

    def transformation(network):
        def apply(attributes, x):
            e = method.words.attributes(attributes)
            return network.output(network.hidden(torch.cat([(1 + network.gate(e).sigmoid()) * x, e], dim=1)))

        return apply

    p, q, gap = transformation(method.couple), transformation(method.decouple), F.mse_loss
    moves = torch.stack(
        [(v - q(a * 0 + k, v)).norm(dim=1) - (v - p(a * 0 + k, v)).norm(dim=1) for k in range(5)], dim=1
    )
    absent = -(1 - method.attribute(q(a, v)).softmax(dim=1)[torch.arange(40), a]).log().mean()
    axioms = gap(q(a, p(a, v)), q(a, v)) + gap(p(b, q(b, v)), p(b, v)) + gap(p(a, q(a, v)), v) + gap(q(b, p(b, v)), v)
    expected = {
        "symmetry": 0.01 * (gap(p(a, v), v) + gap(q(b, v), v)),
        "axioms": 0.03 * (axioms + gap(q(b, p(a, v)), p(a, q(b, v)))),
        "triplet": 0.5 * (hinge(v, p(a, v), q(a, v), 1) + hinge(v, q(b, v), p(b, v), 1)),
        "attribute": F.cross_entropy(method.attribute(v), a) + absent + F.cross_entropy(moves, a),
        "object": sum(F.cross_entropy(method.object(x), batch.objects) for x in (v, q(a, v), p(b, v))),
    }
    for name, value in expected.items():
        assert_same(actual[name], value, method.parameters())


def test_tmn_module_by_module(build):
    method, batch = build("tmn", modules=3, width=4, embedding_size=5)
    torch.nn.init.normal_(method.gater[-1].weight)
    gates = method.gater(method.words(method.seen)).view(len(method.seen), -1, 3).softmax(dim=2)
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(method.seen))
    for image, pair in (0, 0), (3, 5):
        outputs = method.first(batch.features)[image].view(3, 4)
        for depth, layer in enumerate(method.later):
            mixed = [
                sum(gates[pair, 3 * depth + to, source] * outputs[source] for source in range(3)) for to in range(3)
            ]
            inputs = layer.before(torch.cat(mixed)[None]).view(3, 4)
            outputs = layer.after(torch.cat([layer.weight[m] @ inputs[m] for m in range(3)])[None]).relu().view(3, 4)
        torch.testing.assert_close(
            scores[image, pair], method.head(method.head_norm((gates[pair, -1] @ outputs)[None]))[0, 0]
        )


@pytest.mark.parametrize("settings", [{"negatives": 600}, {"negatives": 3}, {"negatives": 0}, {"replacement": False}])
def test_tmn_loss_is_a_cross_entropy_over_each_images_list_of_pairs(build, settings):
    method, batch = build("tmn", modules=3, width=4, embedding_size=5, concept_dropout=0, **settings)
    torch.nn.init.normal_(method.gater[-1].weight)
    method.begin_epoch(0, 0)
    torch.manual_seed(1)
    counts = method.draw_candidates(batch.pairs)
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(method.seen))
    terms = []
    for own_scores, own_counts, true in zip(scores, counts, batch.pairs, strict=True):
        listed = [pair for pair, count in enumerate(own_counts.tolist()) for _ in range(count)]
        assert listed.count(true) == 1
        assert len(listed) == 1 + (settings.get("negatives") or len(method.seen) - 1)
        terms.append(-torch.log(own_scores[true].exp() / own_scores[listed].exp().sum()))
    torch.manual_seed(1)
    assert_same(method.losses(batch)["pair"], torch.stack(terms).mean(), method.parameters())


def test_tmn_draws_uniformly_among_the_other_pairs_in_play(build):
    method, _ = build("tmn", modules=3, width=4, embedding_size=5, negatives=50_000, concept_dropout=0.2)
    in_play = method.begin_epoch(0, 0)
    pairs = in_play.nonzero()[:, 0]
    others = in_play & (torch.arange(len(in_play)) != pairs[:, None])
    counts = method.draw_candidates(pairs)
    assert not counts[:, ~in_play].any()
    np.testing.assert_allclose(counts[others], 50_000 / (len(pairs) - 1), rtol=0.08)


@pytest.mark.parametrize(("settings", "word_rate"), [({}, 0.001), ({"word_rate": "gater"}, 0.05)])
def test_tmn_learning_rates(build, settings, word_rate):
    """Adam's first step moves each weight by its learning rate."""
    rates = {"learning_rate": 0.001, "gater_learning_rate": 0.05, "weight_decay": 0}
    method, batch = build("tmn", modules=3, width=4, embedding_size=5, **rates, **settings)
    (stage,) = method.stages(batch.examples)
    before = {name: parameter.clone() for name, parameter in method.named_parameters()}
    for parameter in method.parameters():
        parameter.grad = torch.ones_like(parameter)
    optimizer_for(method, stage).step()
    for name, parameter in method.named_parameters():
        expected = {"words": word_rate, "gater": 0.05}.get(name.partition(".")[0], 0.001)
        assert (before[name] - parameter).mean().item() == pytest.approx(expected, rel=1e-4), name


def test_canet_one_image_and_label_at_a_time(build, monkeypatch):
    monkeypatch.setattr(canet, "_ATTRIBUTES_AT_ONCE", 2)
    method, batch = build("canet", hidden_size=7, embedding_size=6)
    batch = batch.examples.batch(batch.rows[:8])
    for parameter in method.parameters():  # At their small first values, a wrong term would hardly show.
        torch.nn.init.normal_(parameter, std=0.5)
    network = method.conditional
    norm, _, _, last = network.output

    def mlp(layers, x):
        return layers[4](layers[1](layers[0](x)).relu())

    def cos(first, second):
        return F.cosine_similarity(first, second, dim=0)

    def cross_entropy(cosines, true):
        return -(torch.stack(cosines) / 0.02).log_softmax(dim=0)[true]

    v_a, v_o, seen = method.attributes, method.objects, method.seen.tolist()
    losses, scores = [], []
    for x, attribute, object_, pair in zip(batch.features, batch.attributes, batch.objects, batch.pairs, strict=True):
        c_o = [cos(mlp(method.object_head, x), vector) for vector in v_o]
        beta = mlp(network.condition, torch.cat([v_o[torch.stack(c_o).argmax()], x])).relu()
        g1, g2 = network.hidden_gate(beta), network.output_gate(beta)
        c_a = [cos(mlp(method.attribute_head, x), last(norm(network.hidden(v) * g1).relu()) * g2) for v in v_a]
        c_c = [cos(mlp(method.pair_head, x), mlp(method.composer, torch.cat([v_a[a], v_o[o]])).relu()) for a, o in seen]
        losses.append((cross_entropy(c_a, attribute) + cross_entropy(c_o, object_)) / 2 + cross_entropy(c_c, pair))
        for c, (a, o) in zip(c_c, seen, strict=True):
            scores.append(0.6 * (c + 1) / 2 + 0.4 * (c_a[a] + 1) / 2 * (c_o[o] + 1) / 2)

    assert_same(sum(method.losses(batch).values()), torch.stack(losses).mean(), method.parameters())
    actual = method.score(method.encode_images(batch.features), method.encode_pairs(method.seen))
    assert_same(actual.flatten(), torch.stack(scores), method.parameters())


def test_canet_starts_small_but_for_its_gates(build):
    method, _ = build("canet")
    for name, layer in method.named_modules():
        if isinstance(layer, torch.nn.Linear):
            expected = (2 / 300) ** 0.5 if name.endswith("gate") else 0.001
            assert layer.weight.std().item() == pytest.approx(expected, rel=0.05), name
            assert not layer.bias.any()
    assert torch.cat([method.attributes, method.objects]).std().item() == pytest.approx(0.01, rel=0.05)


def test_compcos_open_world(build):
    method, batch = build("compcos", hidden_size=8, embedding_size=6, world="open", margin=0.8, margin_epochs=10)
    e_a, e_o, seen = method.words.attributes.weight.detach(), method.words.objects.weight.detach(), method.seen.tolist()
    rho = torch.zeros(5, 5, dtype=torch.float64)
    for a, o in product(range(5), range(5)):
        objects = max(F.cosine_similarity(e_o[o], e_o[other], dim=0) for same, other in seen if same == a)
        attributes = max(F.cosine_similarity(e_a[a], e_a[other], dim=0) for other, same in seen if same == o)
        rho[a, o] = 0 if [a, o] in seen else (objects + attributes) / 2
    method.begin_epoch(0, 5)
    c = method.composer(method.words(torch.tensor(list(product(range(5), range(5))))))
    logits = 50 * (F.cosine_similarity(method.image(batch.features)[:, None], c, dim=2) - 0.4 * rho.flatten())
    assert_same(
        method.losses(batch)["composition"],
        F.cross_entropy(logits, 5 * batch.attributes + batch.objects),
        method.parameters(),
    )
    method.settings = compcos.CompCosSettings(hard_masking=True)
    choices = method.scoring_choices()
    assert len(choices) == 50
    method.settings = compcos.CompCosSettings(**choices[25])
    scores = method.score(method.encode_images(batch.features), method.encode_pairs(method.every_pair))
    assert torch.equal(scores[0] == -1, ((rho != 0) & (rho < choices[25]["threshold"])).flatten())


def test_the_gaussian_against_explicit_means(build):
    method, batch = build("auto")
    x, y, seen = batch.examples.features.numpy(), batch.examples.pairs.numpy(), method.seen.numpy()
    pairs = method.task.vocabulary.all_pairs()
    design, everything = (np.hstack([np.eye(5)[rows[:, 0]], np.eye(5)[rows[:, 1]]]) for rows in (seen, pairs))
    n, means = np.bincount(y)[:, None], np.stack([x[y == pair].mean(axis=0) for pair in range(len(seen))])
    w = n / (n + 10)
    effects = np.linalg.solve(design.T @ (w * design) + 0.3 * np.eye(10), design.T @ (w * means))
    residuals = means - design @ effects
    covariance = (x - means[y]).T @ (x - means[y]) / len(x) + (w * residuals).T @ residuals / w.sum()
    covariance = 0.7 * covariance + (0.3 * covariance.diagonal().mean() + 1e-4) * np.eye(24)
    centres = everything @ effects
    centres[5 * seen[:, 0] + seen[:, 1]] += residuals * n / (n + 100)
    gaps = batch.features.numpy()[:, None] - centres
    expected = -np.einsum("npd,de,npe->np", gaps, np.linalg.inv(covariance), gaps) / 2
    weights = {f"gaussian.{name}": value.numpy() for name, value in method.gaussian.state_dict().items()}
    network = AutoNetwork(weights | {"feature_mean": np.zeros(24), "feature_scale": np.ones(24)}, {"blend": 1})
    actual = network.score(network.encode_images(batch.features.numpy()), pairs)
    np.testing.assert_allclose(actual - actual[:, :1], expected - expected[:, :1], atol=1e-2)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_label_effects_against_a_dense_ridge_regression(shape):
    every_pair = torch.cartesian_prod(torch.arange(shape[0]), torch.arange(shape[1]))
    attributes, objects = every_pair[torch.randperm(21)[:13]].T
    means = torch.randn(13, 4)
    weights = torch.rand(13, 1)
    design = torch.cat([F.one_hot(attributes, shape[0]), F.one_hot(objects, shape[1])], dim=1).float()
    expected = torch.linalg.solve(design.T @ (weights * design) + 0.3 * torch.eye(10), design.T @ (weights * means))
    actual = gaussian._label_effects(means, weights, attributes, objects, shape, 0.3)
    torch.testing.assert_close(actual, expected.split(shape), rtol=0, atol=1e-5)


def test_autos_loss_image_by_image(build):
    method, batch = build("auto")
    x, y = batch.examples.features, batch.examples.pairs
    vars(batch.examples).pop("pair_means", None)  # Kept from before the features became float64.
    torch.manual_seed(1)
    actual = method.losses(batch)["pair"]
    torch.manual_seed(1)
    pairs, expected = torch.stack([method.labels[0][a] + method.labels[1][o] for a, o in method.seen]), 0
    for row, other in zip(batch.rows, torch.randint(len(x), (40,)), strict=True):
        noisy = x[row] + x[other] - x[y == y[other]].mean(0)
        expected -= (20 * F.cosine_similarity(method.image(noisy), pairs)).log_softmax(0)[y[row]] / 40
    assert_same(actual, expected, method.parameters())


def test_autos_losses_with_blanks_cell_by_cell():
    kind = method_named("auto")
    images = embed_dataset(catalogue(200).part("train"), None)
    method = kind(task_of(images, None), kind.settings_type(noise=0, hidden_size=8, heads_size=8)).eval()
    examples = examples_for(method, images)
    method.prepare(examples)
    batch = examples.batch(torch.arange(len(examples)))
    pairs = torch.stack([method.labels[0][a] + method.labels[1][o] for a, o in method.seen])
    pair_loss = field_loss = 0
    for row, (attribute, object_) in enumerate(examples.labels.tolist()):
        x = examples.features[row]
        rivals, own = pairs, examples.pairs[row]
        if -1 in (attribute, object_):
            rivals, own = (method.labels[0], attribute) if object_ == -1 else (method.labels[1], object_)
        if own != -1:
            pair_loss -= (20 * F.cosine_similarity(method.image(x), rivals)).log_softmax(0)[own]
        *single, in_set = method.heads.network(x).split(method.heads.sizes)
        gender, closures = (labels[row] for labels in examples.other_labels)
        for logits, label in zip(single, (attribute, object_, gender), strict=True):
            if label != -1:
                field_loss -= logits.log_softmax(0)[label]
        if closures.any():
            field_loss -= torch.where(closures, in_set.sigmoid(), 1 - in_set.sigmoid()).log().sum()
    expected = {"pair": pair_loss / len(examples), "fields": field_loss / len(examples)}
    torch.testing.assert_close(method.losses(batch), expected, rtol=1e-4, atol=1e-5)


def test_dropout_keeps_the_mean():
    dropped = layers.Dropout(0.25)(torch.ones(301, 333))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.25, 1), abs=0.01)
