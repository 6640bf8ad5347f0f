"""A suggestion for each blank cell of a table, from its row's photos, text and given cells."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from novelpair.data.readers.products import agreed_labels, agreement
from novelpair.data.row import Row
from novelpair.filling.deciding import Decision, decide, explain
from novelpair.filling.drift import Drift, find_drift, usual_novelty
from novelpair.filling.predictor import ROWS_AT_ONCE, Predicted, Predictor
from novelpair.filling.writing.edits import Outcome
from novelpair.filling.writing.reasons import reason
from novelpair.io.items import NO_PHOTO, EmbeddedImage, Item
from novelpair.labels.schema import NOT_APPLICABLE, Field, has_label
from novelpair.progress import log

Embed = Callable[[Iterable[Item]], Iterator[EmbeddedImage]]


@dataclass
class _View:
    """Some of a row's evidence, and what the model makes of it."""

    photos: list[EmbeddedImage]
    text: str
    cells: Mapping[str, str]
    outcomes: dict[str, Outcome] | None = None
    novelty: float = 0
    usual_novelty: float = 0
    unfamiliar: bool = False


class Suggester:
    """Gathers its findings as `suggest` goes through the rows. They are by row number.

    Attributes:
        outcomes: For every field of each row that could be read.
        novelty: For each of those, the probability that the model lacks the row's value of the first field.
        faults: Why a row's photo could not be read, even if its text could.
        unfamiliar: The rows whose photos are unlike the training photos.
    """

    def __init__(
        self, predictor: Predictor, bars: Mapping[str, float], groups: Sequence[Sequence[Row]], explains: bool = False
    ) -> None:
        self._explains = explains
        self._drift: Drift | None = None
        self._usual: dict[int, float] = {}
        self._predictor = predictor
        self._schema = predictor.schema
        self._bars = bars
        self._groups = groups
        rows = [row for group in groups for row in group]
        self._further: dict[int, list[Item]] = defaultdict(list)
        sharing = defaultdict(list)
        for row in rows:
            if row.product:
                self._further[row.product.number] += row.photos
            elif row.paths:
                sharing[row.paths[0]].append(row)
        self._uses = Counter({path: len(own) for path, own in sharing.items()})
        self._same_in_photo = agreement(self._schema, sharing.values())
        self._same_in_group = agreement(self._schema, groups)
        self.outcomes: dict[int, dict[str, Outcome]] = {}
        self.novelty: dict[int, float] = {}
        self.faults: dict[int, Item] = {}
        self.unfamiliar: list[int] = []

    def suggest(self, wanted: set[int], embed: Embed) -> None:
        """A table with many new types of product is judged a second time, with that in mind."""
        self._judge(wanted, embed)
        first = self._schema.fields[0].name
        blank = [row.number for group in self._groups for row in group if first not in row.labels]
        blank = [number for number in blank if number in self.novelty]
        self._drift = find_drift([self.novelty[number] for number in blank], [self._usual[number] for number in blank])
        if self._drift:
            percent = 100 * self._drift.share
            log.info("About %.0f%% of these rows look like new kinds of product, so all are judged again.", percent)
            self.unfamiliar.clear()
            self._judge(wanted, embed)

    def _judge(self, wanted: set[int], embed: Embed) -> None:
        """Only the photos of groups with a wanted row are embedded."""
        groups = [[row for row in group if not row.product] for group in self._groups]
        groups = [group for group in groups if any(row.number in wanted for row in group)]
        images = embed(photo for group in groups for row in group for photo in self._photos(row))
        waiting = []
        for group in groups:
            photos = {row.number: list(islice(images, len(self._photos(row)))) for row in group}
            waiting += [(row, self._views(row, group, photos)) for row in group if row.number in wanted]
            if len(waiting) >= ROWS_AT_ONCE:
                self._settle(waiting)
                waiting = []
        next(images, None)  # Lets the stream close its cache and its progress bar.
        self._settle(waiting)

    def _photos(self, row: Row) -> list[Item]:
        return row.photos + self._further.get(row.number, [])

    def _views(self, row: Row, group: Sequence[Row], photos: Mapping[int, list[EmbeddedImage]]) -> dict[str, _View]:
        own = photos[row.number]
        if all(image.vector is None for image in own):
            empty = Item("", fault=NO_PHOTO if self._predictor.fitted.reads_photos else "the text is empty")
            self.faults[row.number] = Item(own[0].item.path, fault=own[0].fault) if own else empty
        views = {"own": _View(own, row.text, row.labels)}
        if len(group) > 1:
            shared = {
                name: cell
                for name, cell in agreed_labels(self._schema, group).items()
                if self._same_in_group.get(name, True)
            }
            text = row.text or next((other.text for other in group if other.text), "")
            views["group"] = _View([image for images in photos.values() for image in images], text, shared | row.labels)
        if row.paths and self._uses[row.paths[0]] > 1 and not all(self._same_in_photo.values()):
            views["text"] = _View([], row.text, row.labels)
        return views

    def _settle(self, waiting: Sequence[tuple[Row, dict[str, _View]]]) -> None:
        self._predict([view for _, views in waiting for view in views.values()])
        for row, views in waiting:
            whole = views.get("group", views["own"])
            if whole.outcomes is None:
                continue
            self.outcomes[row.number] = {name: self._outcome(name, views) for name in whole.outcomes}
            self.novelty[row.number] = whole.novelty
            self._usual[row.number] = whole.usual_novelty
            if whole.unfamiliar:
                self.unfamiliar.append(row.number)

    def _outcome(self, name: str, views: dict[str, _View]) -> Outcome:
        """A group or a shared photo counts only for a field in which the table's variants do not differ."""
        own, of_group, of_text = (
            view and view.outcomes and view.outcomes[name] for view in map(views.get, ("own", "group", "text"))
        )
        if "text" in views and not self._same_in_photo.get(name, True):
            return of_text or Outcome("review")
        is_same_by_default = name == self._schema.object or not (own and of_group) or own.value == of_group.value
        if of_group and self._same_in_group.get(name, is_same_by_default):
            return of_group
        return own or Outcome("review")

    def _predict(self, views: Sequence[_View]) -> None:
        """A view without a readable photo or text gets no outcomes."""
        views = [
            view
            for view in views
            if (view.text and self._schema.text) or any(image.vector is not None for image in view.photos)
        ]
        if not views:
            return
        photos, texts, cells = zip(*((view.photos, view.text, view.cells) for view in views), strict=True)
        predicted = self._predictor.predict(self._predictor.products(photos, texts, cells), self._drift)
        decisions = decide(self._predictor, predicted, self._bars)
        outcomes = {
            field.name: self._outcomes(predicted, field, decisions[field.name], views) for field in self._schema.fields
        }
        novelty = predicted.fields[self._schema.fields[0].name].novelty
        usual = usual_novelty(self._predictor.fitted, predicted.products)
        for place, view in enumerate(views):
            view.outcomes = {name: own[place] for name, own in outcomes.items()}
            view.novelty = float(novelty[place])
            view.usual_novelty = float(usual[place])
            view.unfamiliar = bool(predicted.unfamiliar[place])

    def _outcomes(
        self, predicted: Predicted, field: Field, decision: Decision, views: Sequence[_View]
    ) -> list[Outcome]:
        """A cell that does not apply keeps its suggestion."""
        statuses = np.where(
            decision.applies, np.where(decision.accepted, "filled", "review"), "not_applicable"
        ).tolist()
        values = list(map(self._schema.separator.join, decision.values(field)))
        confidences = decision.confidences.astype(float).round(4).tolist()
        reasons = [""] * len(statuses)
        if self._explains:
            is_written = decision.accepted & ~has_label(predicted.products.cells[field.name])
            evidence = explain(self._predictor, predicted, field, decision, is_written)
            for place in np.flatnonzero(is_written).tolist():
                reasons[place] = reason(evidence[place], values[place], views[place].text, views[place].cells)
        columns = zip(statuses, values, confidences, (decision.copied != "").tolist(), reasons, strict=True)
        return [
            Outcome(status, value, confidence, is_new=is_new, evidence=why)
            if value != NOT_APPLICABLE or status != "not_applicable"
            else Outcome(status)  # With that suggestion, the cell would pass for a person's answer.
            for status, value, confidence, is_new, why in columns
        ]
