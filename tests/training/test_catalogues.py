"""auto on tables as shops have them: many columns, blanks and a long tail."""

from dataclasses import replace

import numpy as np
import pytest
from samples import QUICK, arrays, catalogue, contents, with_labels

import novelpair
from novelpair import NovelpairError
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.data.dataset import labels_by_field, recoded
from novelpair.filling.learning.pipeline import without_test
from novelpair.io.items import EmbeddedImage, Item
from novelpair.labels.schema import cell_values
from novelpair.labels.vocabulary import BLANK, is_among, is_complete
from novelpair.methods.auto import Auto, AutoSettings
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.scoring import Scorer
from novelpair.training.folds import plan_folds
from novelpair.training.request import Request
from novelpair.training.torch_network import scorer_for

SMALL = {"epochs": 25, "hidden_size": 64, "heads_size": 64, "learning_rate": 0.01}


@pytest.fixture(scope="module")
def shop():
    return catalogue()


@pytest.fixture(scope="module")
def tagger(shop):
    return novelpair.train(shop, settings=SMALL)


def share_tagged_new(predictions):
    return np.mean([not prediction.tags[0].seen for prediction in predictions])


def test_what_train_expects_is_what_new_photos_give(shop, tagger):
    result = novelpair.evaluate(tagger, shop, world="open")
    expected = tagger.summary.expected
    assert list(result.fields) == list(expected.fields) == ["object", "attribute", "gender", "closure"]
    for name in "object", "attribute", "gender":
        assert expected.fields[name].accuracy == pytest.approx(result.fields[name]["accuracy"], abs=4)
        assert expected.fields[name].accuracy > expected.fields[name].commonest + 15
    assert expected.fields["closure"].f1 == pytest.approx(result.fields["closure"]["f1"], abs=3)
    assert expected.seen.accuracy == pytest.approx(result.calibrated.seen, abs=4)
    assert expected.new.low < result.calibrated.unseen + 8 and result.calibrated.unseen - 8 < expected.new.high


def test_field_figures_equal_a_count_over_predictions(shop, tagger):
    test = shop.part("test")
    predictions = tagger.predict(test.features)
    result = novelpair.evaluate(tagger, shop)
    row_is_right = np.ones(len(test), bool)
    for field, labels in labels_by_field(test).items():
        hits = claimed = true = right = known = 0
        for row, values in enumerate(cell_values(field, labels)):
            if not values:
                continue
            guess = predictions[row].fields[field.name].value
            guessed = set(guess) if field.multi_valued else {guess}
            hits += len(guessed & set(values))
            claimed += len(guessed)
            true += len(values)
            known += 1
            right += guessed == set(values)
            row_is_right[row] &= guessed == set(values)
        figure = {"f1": 200 * hits / (claimed + true)} if field.multi_valued else {"accuracy": 100 * right / known}
        assert result.fields[field.name] == pytest.approx({"images": known} | figure)
    assert result.row_accuracy == pytest.approx(100 * row_is_right.mean())


def test_each_field_is_accepted_by_itself_at_its_own_precision(shop, tagger):
    test = shop.part("test")
    predictions = tagger.predict(test.features, min_precision={"*": 0.95, "closure": 0.85, "gender": 0.85})
    for field, labels in labels_by_field(test).items():
        right = []
        for prediction, values in zip(predictions, cell_values(field, labels), strict=True):
            guess = prediction.fields[field.name]
            if values and guess.accepted:
                right.append(values == (guess.value if field.multi_valued else [guess.value]))
        assert np.mean(right) > (0.82 if field.name in ("closure", "gender") else 0.92)
    assert any(row.fields["object"].accepted and not row.fields["attribute"].accepted for row in predictions)
    for row in tagger.predict(test.features[:200]):
        assert all(guess.accepted == (guess.confidence >= 0.9 and not row.unfamiliar) for guess in row.fields.values())
    with pytest.raises(NovelpairError, match='Did you mean "gender"'):
        tagger.predict(test.features, min_precision={"gendre": 0.9})


def test_new_pairs_are_tagged_as_often_as_they_are_expected(shop, tagger):
    test = shop.part("test")
    test = test.take(is_complete(test.labels))
    true_share = np.mean(~is_among(test.labels, shop.pairs("train")))
    expected = tagger.summary.expected
    assert (expected.new_share_source, expected.new_share) == ("estimated", pytest.approx(true_share, abs=0.025))
    usual = share_tagged_new(tagger.predict(test.features))
    assert usual == pytest.approx(true_share, abs=0.03)
    assert share_tagged_new(tagger.predict(test.features, new_share=0)) < usual / 2
    assert share_tagged_new(tagger.predict(test.features, new_share=0.5)) > usual + 0.02
    with pytest.raises(NovelpairError, match="auto, balanced, or a share"):
        tagger.predict(test.features, new_share="5%")


def folds_of(data, new_share="auto"):
    return plan_folds(Request(Auto, AutoSettings(), new_share=new_share), without_test(embed_dataset(data, None)))[1]


def test_where_the_share_of_new_pairs_comes_from(shop, vectors):
    is_validation = vectors.splits == "val"
    is_seen = is_among(vectors.labels, vectors.pairs("train"))
    seen_rows, new_rows = np.flatnonzero(is_validation & is_seen), np.flatnonzero(is_validation & ~is_seen)
    for seen, new, share in (15, 5, 0.25), (5, 15, 0.5):
        data = vectors.take(np.concatenate([np.flatnonzero(~is_validation), seen_rows[:seen], new_rows[:new]]))
        assert (folds_of(data).source, folds_of(data).share) == ("validation", share)
    assert folds_of(data, 0.75).share == 0.75
    assert (folds_of(shop, 0.3).source, folds_of(shop, 0.3).share) == ("given", 0.3)
    whole = arrays(split=False)
    assert folds_of(whole).share == 0, "no pair is missing"
    curated = whole.take(np.arange(len(whole) - 24))
    one_typo = curated.take(np.arange(23, len(curated)))
    assert folds_of(curated).source == folds_of(one_typo).source == "balanced"


def test_a_curated_table_still_gets_the_pairs_that_it_lacks():
    data = arrays(split=False)
    lacking = data.labels[:, 0] == data.labels[:, 1]
    model = novelpair.train(data.take(~lacking), settings=SMALL)
    assert np.mean([row.unfamiliar for row in model.predict(data.features[lacking])]) < 0.05, "new is not strange"
    tags = [(row.tags[0].attribute, row.tags[0].object) for row in model.predict(data.features[lacking])]
    assert (
        np.mean([tag == pair for tag, pair in zip(tags, data.vocabulary.decode(data.labels[lacking]), strict=True)])
        > 0.9
    )


def test_a_label_that_occurs_only_beside_blanks_is_learnt(shop):
    labels = shop.labels.copy()
    lonely = labels[:, 1] == shop.vocabulary.objects.index("o2")
    labels[lonely & (shop.splits == "train"), 0] = BLANK
    model = novelpair.train(with_labels(shop, labels), settings=SMALL)
    predictions = model.predict(shop.features[lonely & (shop.splits == "test")])
    assert np.mean([row.fields["object"].value == "o2" for row in predictions]) > 0.75


def test_known_cells_are_evidence_and_a_products_photos_are_pooled(shop, tagger):
    test = shop.part("test")
    rows = np.flatnonzero((test.labels[:, 1] != BLANK) & (test.codes["gender"] != BLANK))
    genders = np.array(test.schema.others[0].values)[test.codes["gender"][rows]]
    objects = np.array(test.vocabulary.objects)[test.labels[rows, 1]]
    photos = [[EmbeddedImage(Item(""), vector=test.features[row])] for row in rows]
    predictor = tagger.engine.predictor()

    def right(name, truth, products, cells):
        labels = predictor.predict(predictor.products(products, [""] * len(rows), cells)).fields[name].labels
        return np.mean(np.array(tagger.schema.field(name).values)[labels] == truth)

    nothing = [{}] * len(rows)
    assert right("object", objects, photos, [{"gender": value} for value in genders]) > right(
        "object", objects, photos, nothing
    )
    assert right("gender", genders, photos, [{"object": value} for value in objects]) > right(
        "gender", genders, photos, nothing
    )
    assert right("object", objects, photos, [{"gender": "unheard of"}] * len(rows)) == right(
        "object", objects, photos, nothing
    )
    pooled = [photos[first] + photos[np.flatnonzero(objects == objects[first])[0]] for first in range(len(rows))]
    assert right("object", objects, pooled, nothing) > right("object", objects, photos, nothing)


def test_unlike_photos_are_unfamiliar_and_get_nothing_accepted(shop, tagger):
    own = tagger.predict(shop.part("test").features)
    assert np.mean([row.unfamiliar for row in own]) < 0.02
    strangers = np.random.default_rng(0).normal(3, 5, (100, 32))
    for row in tagger.predict(strangers, min_precision=0.6):
        assert row.unfamiliar and row.status == "review" and not row.tags
        assert not any(guess.accepted for guess in row.fields.values())


def test_numpy_scores_as_torch_does(shop, tagger):
    pairs = tagger.head.candidates().pairs
    in_numpy = Scorer.of(AutoNetwork(tagger.head.weights, tagger.head.settings), shop.features[:40])
    in_torch = scorer_for(tagger.engine.torch_method(), shop.features[:40])
    np.testing.assert_allclose(in_numpy.matrix(pairs), in_torch.matrix(pairs), atol=1e-3)
    np.testing.assert_allclose(in_numpy.images[-1], in_torch.images[-1], atol=1e-3)


def test_a_model_of_many_fields_is_saved_whole(shop, tagger, tmp_path):
    tagger.save(tmp_path / "first")
    loaded = novelpair.load(tmp_path / "first")
    for options in {"min_precision": 0.9}, {"new_share": "balanced"}, {"new_share": 0.2}:
        assert loaded.predict(shop.features[:30], **options) == tagger.predict(shop.features[:30], **options)
    loaded.save(tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_the_papers_methods_take_two_columns_and_skip_blanks(shop, notes):
    with pytest.raises(NovelpairError, match="visprod takes two single-valued columns"):
        novelpair.train(shop, method="visprod")
    pair = recoded(shop, replace(shop.schema, fields=shop.schema.fields[:2]))
    model = novelpair.train(pair, method="visprod", settings=QUICK)
    assert model.summary.images == is_complete(pair.part("train").labels).sum()
    assert "the attribute is empty" in notes.text and "the object is empty" in notes.text
