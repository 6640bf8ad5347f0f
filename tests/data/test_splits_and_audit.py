import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import arrays, problem, touch_images, write_csv

import novelpair
from novelpair import NovelpairError, check, from_arrays, split_dataset


def pairs(data, split):
    return set(data.vocabulary.decode(data.part(split).labels))


def islands(edges):
    groups = []
    for attribute, object_ in edges:
        touching = [group for group in groups if {attribute, object_} & group]
        groups = [group for group in groups if group not in touching] + [{attribute, object_}.union(*touching)]
    return {frozenset(group) for group in groups}


@given(
    st.dictionaries(st.tuples(st.sampled_from("abcd"), st.sampled_from("WXYZ")), st.integers(1, 9), min_size=9),
    st.floats(0.05, 0.95),
    st.booleans(),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_split_keeps_its_promises(counts, unseen, overlapping, grouped, seed):
    labels = [pair for pair, count in counts.items() for _ in range(count)]
    data = from_arrays(np.arange(len(labels))[:, None], *zip(*labels, strict=True))
    groups = np.random.default_rng(seed).integers(len(labels), size=len(labels)).astype(str).astype(object)
    options = {"unseen": unseen, "overlapping": overlapping, "seed": seed, "group": "g" if grouped else None}
    result = split_dataset(replace(data, columns={"g": groups}), **options)
    seen = pairs(result, "train")
    assert islands(seen) == islands(counts)
    assert seen < set(counts)
    assert overlapping or not (pairs(result, "val") - seen) & (pairs(result, "test") - seen)
    if grouped:
        assert all(len(set(result.splits[groups == group]) - {""}) <= 1 for group in groups)
    else:
        assert "" not in result.splits
    assert np.array_equal(result.splits, split_dataset(replace(data, columns={"g": groups}), **options).splits)


@pytest.mark.parametrize("tenths", range(2, 8))
def test_the_overlapping_family(tenths):
    data = split_dataset(arrays(8, 3, 10, split=False), unseen=tenths / 10, overlapping=True, exact_ratio=True)
    seen = pairs(data, "train")
    assert len(seen) == 24 - round(2.4 * tenths)
    assert pairs(data, "val") - seen == pairs(data, "test") - seen != set()


@pytest.mark.parametrize(
    ("unseen", "counts"), [(0.4, (14, 5, 5)), (0.5, (12, 5, 7)), (0.6, (10, 5, 9)), (0.7, (7, 5, 12))]
)
def test_the_non_overlapping_family(unseen, counts):
    data = split_dataset(arrays(8, 3, 10, split=False), unseen=unseen, exact_ratio=True)
    seen = pairs(data, "train")
    assert (len(seen), len(pairs(data, "val") - seen), len(pairs(data, "test") - seen)) == counts


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (2, 2)])
def test_too_few_pairs_say_what_to_add(shape):
    with pytest.raises(NovelpairError, match="Add images so that"):
        arrays(*shape)


def test_the_audit_names_rows(tmp_path):
    rows = [[a, o, "train"] for a, o, _ in product(("red", "blue"), ("hat", "bag"), range(3))]
    rows += [
        ["gold", "ring", "train"],
        ["pink", "hat", "test"],
        ["red", "ring", "test"],
        ["red", "hat", "val"],
        ["red", "hat", "val"],
    ]
    touch_images(tmp_path, *(f"{i}.png" for i in range(len(rows))))
    shutil.copy(tmp_path / "0.png", tmp_path / "15.png")
    shutil.copy(tmp_path / "1.png", tmp_path / "4.png")
    (tmp_path / "16.png").write_bytes(b"")
    audit = check(
        write_csv(
            tmp_path / "t.csv",
            [["path", "attribute", "object", "split"], *([f"{i}.png", *row] for i, row in enumerate(rows))],
        )
    )
    assert (audit.images, audit.attributes, audit.objects, audit.pairs) == (16, 4, 3, 7)
    expected = {
        "broken_file": "row 18 (16.png: the file is empty)",
        "duplicate_across_splits": "row 2 (0.png) = row 17 (15.png)",
        "duplicate_with_other_label": "row 3 (1.png) = row 6 (4.png)",
        "untrained_attribute": "pink (rows 15). Short of luck, the ceiling on unseen accuracy is 50.0% in test",
        "unconnected_pairs": "gold ring (rows 14)",
        "doubtful_labels": '"ring" (rows 14), "gold" (rows 14)',
        "few_images": "gold ring (rows 14)",
        "no_unseen_images": "val split",
        "no_seen_images": "test split",
    }
    assert {found.kind for found in audit.problems} == set(expected)
    for kind, text in expected.items():
        assert text in problem(audit, kind)


def test_a_misspelt_label_is_named_before_training(vectors, notes):
    attributes, objects = map(list, zip(*vectors.vocabulary.decode(vectors.labels), strict=True))
    objects = [{objects[0]: "Tshirts"}.get(name, name) for name in objects]
    objects[:5] = ["Tshirt", *["T-shirts"] * 4]
    novelpair.train(novelpair.from_arrays(vectors.features, attributes, objects), settings={"epochs": 1, "blend": 1})
    assert '"T-shirts" (rows 1, 2, 3 and 1 more; did you mean "Tshirts"?), "Tshirt" (rows 0; did you' in notes.text


def test_clean_data_has_no_problems(photos):
    assert check(photos).problems == []
