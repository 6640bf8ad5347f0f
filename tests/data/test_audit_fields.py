import numpy as np
import pytest

import novelpair
from novelpair.audit.file_problems import duplicate_problems


@pytest.mark.parametrize(
    ("attributes", "objects", "fits", "tags", "conflict"),
    [
        (["red", None], ["top", "top"], ["slim", None], [["a"], []], False),
        (["red", None], ["top", "hat"], ["slim", "slim"], [["a"], ["a"]], True),
        (["red", "red"], ["top", "top"], ["slim", "wide"], [["a"], ["a"]], True),
        (["red", "red"], ["top", "top"], ["slim", "slim"], [["a"], ["a", "b"]], True),
    ],
)
def test_identical_files_conflict_in_any_field_but_not_by_a_blank(attributes, objects, fits, tags, conflict):
    data = novelpair.from_arrays(np.eye(2), attributes, objects, fields={"fit": fits, "tags": tags})
    (problem,) = duplicate_problems(data, [b"same", b"same"])
    assert problem.kind == ("duplicate_with_other_label" if conflict else "duplicate")


def test_the_audit_counts_each_fields_values_and_blanks():
    tags = [["a", "b"], [], []]
    audit = novelpair.check(novelpair.from_arrays(np.eye(3), ["red", None, "red"], "xyz", fields={"tags": tags}))
    assert audit.fields == {
        "object": {"values": 3, "blanks": 0},
        "attribute": {"values": 1, "blanks": 1},
        "tags": {"values": 2, "blanks": 2},
    }
    assert (audit.attributes, audit.objects, audit.pairs) == (1, 3, 2)
