import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import novelpair
from novelpair.inference.probabilities import Scaling
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import Vocabulary
from novelpair.search.growing import GrowingArray
from novelpair.search.index import Index
from novelpair.search.queries import parse_query

pytest_plugins = ["shop_fixtures"]

VOCABULARY = Vocabulary(("navy blue", "red"), ("shirt",))
OTHERS = Field("pattern", ("plain", "polka dot", "red")), Field("collar", ("plain", "high"), multi_valued=True)


def understood(phrase=None, attribute=None, object_=None):
    query = parse_query(VOCABULARY, phrase, attribute, object_, OTHERS)
    return query.attribute, query.object, [(field.name, field.values[place]) for field, place in query.others]


def test_a_query_may_name_values_of_any_field():
    assert understood("Polka-dot navy blue shirt") == (0, 0, [("pattern", "polka dot")])
    assert understood(attribute="high", object_="shirt") == (None, 0, [("collar", "high")])
    assert understood("red") == (1, None, [])
    assert understood(attribute="pattern=red") == (None, None, [("pattern", "red")])
    assert understood("high collar=plain") == (None, None, [("collar", "high"), ("collar", "plain")])


@pytest.mark.parametrize(
    ("phrase", "message"),
    [("plain", '"pattern=plain" or "collar=plain"'), ("red navy blue", "one attribute"), ("hihg shirt", '"high"')],
)
def test_a_query_that_is_not_understood_says_why(phrase, message):
    with pytest.raises(novelpair.NovelpairError, match=message):
        understood(phrase)


def test_the_scores_of_fields_multiply(shop_model, photos):
    index = shop_model.index(photos.parent / "images")

    def scores(phrase):
        return {match.path: match.score for match in index.search(phrase, top_k=120)}

    dark = scores("very dark")
    discs = scores("disc")
    filled = scores("filled")
    assert scores("very dark filled disc") == pytest.approx({p: dark[p] * discs[p] * filled[p] for p in dark})
    found = index.search(attribute="very dark", object="disc", top_k=5)
    assert (found.attribute, found.object, found.others) == (None, "disc", ["very dark"])
    assert {match.path[-7:-5] for match in found} == {"04"}  # Files 040 to 049 are the navy blue discs.


def test_search_without_a_column_of_objects(shop_table, tiny):
    data = novelpair.read_dataset(shop_table, attribute_column=["tone", "marks"], multi_valued="marks")
    model = novelpair.train(data, backbone=tiny, settings={"epochs": 20})
    assert not (model.schema.object and model.schema.attribute)
    index = model.index(data.paths.tolist())
    assert {match.path[-7:-5] for match in index.search("very dark straight", top_k=3)} == {"03"}
    assert index.search(attribute="very dark").results == index.search("very dark").results


@pytest.mark.parametrize("phrase", ["red", "disc", "red disc"])
def test_the_floor_does_not_flatten_scores(model, photos, phrase):
    floored = Scaling(temperature=model._head.calibration.pair.temperature, floor=0.4)
    calibration = model._head.calibration.model_copy(update=dict.fromkeys(("pair", "attribute", "object"), floored))
    head = replace(model._head, prior=replace(model._head.prior, calibration=calibration))
    index = Index(head, model._network(), model._batches(photos.parent / "images"))
    scores = [match.score for match in index.search(phrase, top_k=120)]
    assert scores == sorted(scores, reverse=True)
    assert len(set(scores[:10])) == 10
    without_floor = {name: floored.model_copy(update={"floor": 0.0}) for name in ("pair", "attribute", "object")}
    head = replace(head, prior=replace(head.prior, calibration=calibration.model_copy(update=without_floor)))
    index = Index(head, model._network(), model._batches(photos.parent / "images"))
    assert scores == [match.score for match in index.search(phrase, top_k=120)]


def test_a_growing_array_keeps_its_rows_without_a_second_copy():
    rows = np.arange(400_000, dtype=np.float32).reshape(-1, 8)
    growing = GrowingArray()
    tracemalloc.start()
    for start in range(0, len(rows), 512):
        growing.extend(rows[start : start + 512])
    result = growing.finish()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(result, rows)
    assert peak < 1.5 * rows.nbytes
