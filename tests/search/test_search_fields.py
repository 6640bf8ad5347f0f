from dataclasses import replace

import numpy as np
import pytest
from samples import with_stored

import novelpair
from novelpair.io.items import Item
from novelpair.pairs.probabilities import Scaling
from novelpair.search import matching

pytest_plugins = ["shop_fixtures"]


def with_head(model, head):
    """The head alone, without the ranker."""
    fitted = model.engine.stored.fitted
    return with_stored(
        model, fitted=replace(fitted, sources={"photos": replace(fitted.photos, head=head)}, ranker=None)
    )


def test_the_scores_of_fields_multiply(shop_model, photos):
    index = shop_model.index(photos.parent / "images")

    def scores(phrase):
        return {match.path: match.score for match in index.search(phrase, top_k=120)}

    dark = scores("very dark")
    discs = scores("disc")
    filled = scores("filled")
    assert scores("very dark filled disc") == pytest.approx({p: dark[p] * discs[p] * filled[p] for p in dark})
    found = index.search(attribute="very dark", object="disc", top_k=5)
    assert sorted(map(str, found.understood)) == ["tone: very dark", "type: disc"]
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
    floored = Scaling(temperature=model.head.calibration.pair.temperature, floor=0.4)
    calibration = model.head.calibration.model_copy(update=dict.fromkeys(("pair", "attribute", "object"), floored))
    head = replace(model.head, prior=replace(model.head.prior, calibration=calibration))
    index = with_head(model, head).index(photos.parent / "images")
    scores = [match.score for match in index.search(phrase, top_k=120)]
    assert scores == sorted(scores, reverse=True)
    assert len(set(scores[:10])) == 10
    without_floor = {name: floored.model_copy(update={"floor": 0.0}) for name in ("pair", "attribute", "object")}
    head = replace(head, prior=replace(head.prior, calibration=calibration.model_copy(update=without_floor)))
    index = with_head(model, head).index(photos.parent / "images")
    assert scores == [match.score for match in index.search(phrase, top_k=120)]


def test_alternatives_add_up_and_pages_follow_each_other(shop_model, photos):
    index = shop_model.index(photos.parent / "images")

    def scores(phrase):
        return {match.path: match.score for match in index.search(phrase, top_k=120)}

    for first, second, either in ("red", "green", "red or green"), ("red bars", "red rings", "red bars or rings"):
        one = scores(first)
        other = scores(second)
        assert scores(either) == pytest.approx({path: min(one[path] + other[path], 1) for path in one}, abs=1e-5)
    pages = [match for offset in range(0, 140, 35) for match in index.search("discs", top_k=35, offset=offset)]
    assert pages == index.search("disc", top_k=120).results
    with pytest.raises(novelpair.NovelpairError, match="offset"):
        index.search("disc", offset=-1)


def test_like_this_but_another_colour(cli, shop_folder, photos, tmp_path):
    """Files 010 to 019 are the red discs, and 070 to 079 the green ones."""
    search = "search", shop_folder, photos, "--like", photos.parent / "images/012.png", "--top-k", 4
    alike = cli(*search, "--json")["results"]
    assert (alike[0]["path"], alike[0]["score"]) == (str(photos.parent / "images/012.png"), pytest.approx(1, abs=1e-5))
    assert {match["path"][-7:-5] for match in alike} == {"01"}

    green = cli(*search, "--where", "Colour=green", "--json")
    assert {match["path"][-7:-5] for match in green["results"]} == {"07"}
    assert {"words": None, "field": "type", "values": ["disc"]} in green["understood"]
    assert {line[-7:-5] for line in cli(*search, "--query", "rings", "--sheet", tmp_path / "s.html").splitlines()} == {
        "02"
    }
    assert "type: ring; colour: red (as in the example)" in cli.errors
    assert "ring like 012.png" in (tmp_path / "s.html").read_text()
    assert "needs a field and a value" in cli(*search, "--where", "green", status=1)
    assert "not an image" in cli("search", shop_folder, photos, "--like", photos, status=1)


def test_the_look_ranks_photos_of_one_pair(model, photos):
    index = model.index(photos.parent / "images")
    best = index.search("red disc", top_k=2)
    assert [index.search("red disc", like=match.path)[0].path for match in best] == [match.path for match in best]


def test_a_shortlist_finds_what_a_whole_pass_does(vectors, monkeypatch):
    model = novelpair.train(vectors, settings={"epochs": 3})
    index = model.index(vectors.features)
    searches = [{"query": "a1 o2"}, {"query": "o3"}, {"like": 7}, {"like": vectors.features[300], "query": "a4"}]
    whole = [[match.path for match in index.search(**search, top_k=5)] for search in searches]
    monkeypatch.setattr(matching, "SHORTLIST", 40)
    assert [[match.path for match in index.search(**search, top_k=5)] for search in searches] == whole


def test_other_words_go_to_a_backbone_that_reads_text(model, photos, monkeypatch):
    with pytest.raises(novelpair.NovelpairError, match='No label is called "shiny"'):
        model.search(photos, "shiny discs")

    # Its text network is stood in for by the vector of one photo: a red ring.
    (ring,) = model.engine.embed([Item(str(photos.parent / "images/025.png"))])
    text = ring.vector[-96:] / np.linalg.norm(ring.vector[-96:])
    monkeypatch.setattr("novelpair.search.index.phrase_vector", lambda spec, phrase: text)
    index = model.index(photos)
    best = index.search("shiny")[0]
    assert (best.path, best.score) == (ring.item.path, 1.0)
    found = index.search("shiny green")
    assert found[0].path[-7:-5] in ("06", "07", "08")  # The green shapes.
    assert list(map(str, found.understood)) == ["attribute: green", 'text: "shiny"']
