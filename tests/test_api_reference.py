"""The API reference is complete, and matches the docstrings."""

import ast
import runpy
from pathlib import Path
from types import SimpleNamespace

builder = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "build_api.py")))

CARELESS = '''
class Box:
    """A box.

    Attributes:
        width: In metres.
    """

    width: float
    height: float
    """In metres."""
    depth: float

    def grow(self, factor, *, axis):
        """Make it larger.

        Args:
            factor: How much
                larger: 2 doubles it.
            side: Which way.
        """

    def empty(self): ...
'''


def test_the_page_is_up_to_date():
    assert builder.PAGE.read_text("utf-8") == builder.build(), "Run python docs/build_api.py."


def test_every_public_parameter_and_field_is_documented():
    faults = []
    for definition in builder.public_api():
        faults += builder.documentation_faults(definition)
    assert not faults, "\n".join(faults)


def test_the_reference_reaches_the_classes_that_users_are_given():
    names = {definition.node.name for definition in builder.public_api()}
    assert {"Evaluation", "Calibrated", "Table", "Trial", "Task", "Batch", "Examples", "Stage"} <= names


def test_gaps_in_a_docstring_are_found():
    box = builder.Definition("novelpair", ast.parse(CARELESS).body[0])
    assert builder.documentation_faults(box) == [
        "Box does not describe depth",
        "Box.grow does not describe axis",
        "Box.grow has no parameter side",
        "Box.empty has no docstring",
    ]
