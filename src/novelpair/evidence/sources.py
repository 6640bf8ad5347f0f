"""The sources of evidence. To add one, write its file and list it here."""

from typing import Any

from novelpair.evidence.cells import Cells
from novelpair.evidence.names import Names
from novelpair.evidence.neighbours import Neighbours
from novelpair.evidence.photo_names import PhotoNames
from novelpair.evidence.photos import Photos
from novelpair.evidence.quantities import Quantities
from novelpair.evidence.source import Source
from novelpair.evidence.spans import Spans
from novelpair.evidence.words import WordClassifier

SOURCES: tuple[type[Source], ...] = (Photos, PhotoNames, Names, Spans, Quantities, WordClassifier, Neighbours, Cells)

Sources = dict[str, Any]
"""A model's fitted sources, by name."""
