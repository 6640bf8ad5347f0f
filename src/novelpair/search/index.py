"""A collection of rows and photos that a model can search."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from novelpair.backbones.phrases import phrase_vector
from novelpair.backbones.spec import FeatureSpec, spec_of
from novelpair.errors import NovelpairError, UnknownWord
from novelpair.filling.engine import Engine
from novelpair.filling.predictor import Predictor
from novelpair.io.files import PathLike, existing_path
from novelpair.io.items import NO_PHOTO, EmbeddedImage, Item, Skipped
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import is_among
from novelpair.pairs.ranking import check_top_k
from novelpair.search.database import Database
from novelpair.search.entry_store import EntryStore
from novelpair.search.full_text import FullText
from novelpair.search.indexing import Embed, about_of
from novelpair.search.lexicon import Lexicon
from novelpair.search.matching import Condition, Matcher, SearchRequest, kept_conditions
from novelpair.search.negation import is_negation_free
from novelpair.search.queries import Query, QueryParser, Senseless, Where
from novelpair.search.results import Matches, Term
from novelpair.search.score_store import ScoreStore
from novelpair.search.synonyms import Synonyms, read_synonyms

Like = PathLike | Image.Image | Item | np.ndarray | int
SYNONYMS_FILE = "synonyms.csv"
_NOTHING_ASKED = "Say what to search for, with --query, --like, --where, --attribute or --object."


class Example(NamedTuple):
    """The product that results should be like."""

    vectors: np.ndarray
    """[P, D]: of its photos, if it has any."""
    about: str
    is_described: bool
    """Whether its values count even where the search names no field."""


@dataclass(frozen=True)
class Searcher:
    """The parts of a model that searching needs."""

    predictor: Predictor
    size: int
    """Of a photo's vector. 0 if no photo taught the model."""
    spec: FeatureSpec | None
    embed: Embed
    embed_phrase: Callable[[str], np.ndarray | None]
    """None if that cannot be done."""

    @classmethod
    def of(cls, engine: Engine) -> "Searcher":
        head = engine.stored.fitted.head
        spec = spec_of(engine.stored.backbone) if head else None
        return cls(
            engine.predictor(), head.feature_size if head else 0, spec, engine.embed, partial(phrase_vector, spec)
        )


class Index:
    """A collection, ready for many searches. `Model.index` makes or opens it.

    It has an entry for each product of a table, and for each photo that came from no table. `len` counts them.

    A stored index shows what other processes add to it and remove from it. Threads may share one.

    Attributes:
        skipped: The images that could not be read, with the reasons.
        added: How many entries `Model.index` added to it.
        changed: How many had other photos, text or labels than before.
        removed: How many it removed.
        entries: Its store of entries, whose members may change between releases.
        scores: Likewise of what the model makes of them.
    """

    def __init__(self, searcher: Searcher, database: Database, synonyms: Synonyms | None = None) -> None:
        self._searcher = searcher
        self._schema = searcher.predictor.schema
        self.entries = EntryStore(database, searcher.size)
        self.scores = ScoreStore(self.entries, searcher.predictor)
        meanings = read_synonyms(synonyms)
        if database.folder and (database.folder / SYNONYMS_FILE).exists():
            meanings = read_synonyms(database.folder / SYNONYMS_FILE) | meanings
        self._lexicon = Lexicon(self._schema.fields, meanings)
        self._parser = QueryParser(self._lexicon, self._schema)
        self.skipped: list[Skipped] = []
        self.added = 0
        self.changed = 0
        self.removed = 0

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def paths(self) -> list[str]:
        """The photo of each entry that has one. A stored index holds absolute paths."""
        return self.entries.paths()

    def id_of(self, path: PathLike) -> int | None:
        """The number of the first entry with this photo, or None. It stays, whatever is added, removed or changed.

        Args:
            path: As a `Match` gives it.
        """
        return self.entries.id_of(os.fspath(path))

    def path_of(self, id: int) -> str | None:
        """The photo of the entry with this number. None if there is none.

        Args:
            id: As a `Match` or `id_of` gives it.
        """
        match = self.entries.match(id)
        return match.path if match else None

    def search(
        self,
        query: str | None = None,
        *,
        attribute: str | None = None,
        object: str | None = None,
        where: Where | None = None,
        like: Like | None = None,
        top_k: int = 10,
        offset: int = 0,
    ) -> Matches:
        """Find the rows and photos most likely to be what is asked for.

        Args:
            query: A phrase as a shopper types it, such as "mens navy shirts". It may name values of any fields,
                and its other words are looked for in the rows' text.
            attribute: The attribute to look for, in place of a phrase. It may be a value of any field, and
                "pattern=plain" says which.
            object: The object to look for, in place of a phrase.
            where: Values by field, such as {"colour": "red"}. Of a list, any will do; a multi-valued field needs all.
            like: What the results should resemble: a photo's file, a PIL image, a vector, or a result's `id`.
                Beside a query or `where`, the fields that those do not name stay as they are in it.
            top_k: How many results to return.
            offset: How many of the best to pass over first.

        Example:
            >>> index.search(like="blue-bag.jpg", where={"colour": "red"})[0].path
            'photos/red-bag.jpg'
        """
        check_paging(top_k, offset)
        example = None if like is None else self._example(like)
        while True:
            self.scores.catch_up()
            with self.entries.database.transaction():
                if not self.scores.is_current():  # Another process has just written.
                    continue
                request, terms = self._understand(query, attribute, object, where, example)
                ids, scores, fits = Matcher(self.scores, request).best(offset + top_k)
                found = map(self.entries.match, ids[offset:].tolist(), scores[offset:].tolist())
                results = [match for match in found if match]
            nothing_fits = not fits and request.text is None
            return Matches(self._is_seen(terms), results, self.skipped, terms, nothing_fits)

    def check(self, query: str | None = None, **arguments: Any) -> None:
        """Refuse a search that no collection could answer, even before the index has any entries.

        Args:
            query: As in `search`.
            **arguments: Its `attribute`, `object`, `where` and `like`.
        """
        attribute, object_, where, like = map(arguments.get, ("attribute", "object", "where", "like"))
        if like is None and not (query or attribute or object_ or where):
            raise NovelpairError(_NOTHING_ASKED)
        with suppress(Senseless) if query else nullcontext():  # The phrase may be a row's title.
            self._parser.parse(query, attribute, object_, where, has_text=lambda words: True)
        if not isinstance(like, int | np.integer | None):
            self._example(like)

    def _understand(
        self, phrase: str | None, attribute: str | None, object_: str | None, where: Where | None, like: Example | None
    ) -> tuple[SearchRequest, list[Term]]:
        with self.entries.database.transaction() as connection:
            rows = FullText(connection)
            query = self._parse(phrase, attribute, object_, where, rows, like is not None)
            request = self._with_words(query, phrase or "", rows, is_all=not (where or like))
        terms = [Term(wanted.words, wanted.field.name, _values(wanted.field, wanted.places)) for wanted in query.wanted]
        for words, field, places in query.excluded:
            others = [place for place in range(len(field.values)) if place not in places]
            terms.append(Term(f"not {words}", field.name, _values(field, others)))
        if query.other_words:
            terms.append(Term(" ".join(query.other_words), None, []))
        terms += [Term(f"not {words}", None, []) for words in query.excluded_words]
        if like is None:
            return request, terms

        named = [wanted.field for wanted in (*query.wanted, *query.excluded)]
        kept = self._kept(like, named) if named or like.is_described else []
        terms += [Term(None, condition.field.name, _values(condition.field, condition.places)) for condition in kept]
        look = self.scores.likeness.looks(like.vectors[:1])[0] if len(like.vectors) else None
        return replace(request, conditions=[*request.conditions, *kept], look=look), terms

    def _parse(
        self,
        phrase: str | None,
        attribute: str | None,
        object_: str | None,
        where: Where | None,
        rows: FullText,
        has_example: bool,
    ) -> Query:
        """A phrase that makes no sense as labels may still be what a row is called."""
        try:
            query = self._parser.parse(phrase, attribute, object_, where, rows.has)
            if query == Query() and not has_example:
                raise Senseless(_NOTHING_ASKED)
        except Senseless:
            if not (phrase and is_negation_free(phrase) and rows.has(phrase)):
                raise
            return replace(self._parser.parse(where=where), other_words=[phrase])
        return query

    def _with_words(self, query: Query, phrase: str, rows: FullText, is_all: bool) -> SearchRequest:
        """`is_all` says that the phrase is all that is asked. Words that no row has go to the backbone."""
        for words in query.excluded_words:
            if not rows.has(words):
                raise self._unknown(words, phrase)
        absent = [word for word in query.other_words if not rows.has(word)]
        present = [word for word in query.other_words if word not in absent]
        text = None
        if absent:
            # A text network passes over a negation.
            wanted = [*query.other_words, *(one.words for one in query.wanted)]
            text = self._searcher.embed_phrase(phrase.lower() if is_negation_free(phrase) else " ".join(wanted))
            if text is None:
                raise self._unknown(absent[0], phrase)
        return SearchRequest(
            conditions=[Condition(wanted.field, wanted.places) for wanted in query.wanted],
            excluded=[Condition(wanted.field, wanted.places) for wanted in query.excluded],
            excluded_ids=[rows.having(words) for words in (*query.excluded_words, *query.excluded_shades)],
            words=rows.matches(present, phrase, is_all) if present else None,
            text=text,
        )

    def _unknown(self, unknown: str, phrase: str) -> UnknownWord:
        message = f'No label is called "{unknown}", and no row has it in its text.'
        nearest = self._lexicon.nearest(unknown)
        if nearest is None:
            return UnknownWord(f"{message} Leave it out, or try another word.", None)
        # The rest stays as it was typed, since its signs may say what is left out.
        better = re.sub(rf"(?i)(?<!\w){re.escape(unknown)}(?!\w)", lambda _: nearest, phrase)
        return UnknownWord(f'{message} Did you mean "{nearest}"?', better if better != phrase else None)

    def _kept(self, example: Example, named: Sequence[Field]) -> list[Condition]:
        """Of the fields that the search does not name, those that such a product has."""
        owners = np.zeros(len(example.vectors), np.int64)
        log_probabilities, predicted = self.scores.describe(example.vectors, owners, [example.about])
        lacking = [name for name, applies in predicted.applicability.items() if applies[0] < 0.5] if predicted else []
        fields = [field for field in self._schema.fields if not field.multi_valued]
        fields = [field for field in fields if field not in named and field.name not in lacking]
        return kept_conditions(fields, self._schema, log_probabilities)

    def _example(self, like: Like) -> Example:
        size = self._searcher.size
        if isinstance(like, int | np.integer):
            with self.entries.database.transaction():
                if self.entries.match(int(like)) is None:
                    raise NovelpairError("Nothing in the index has this id. It may have been removed.")
                vectors, _ = self.entries.vectors(np.array([like]))
                return Example(vectors, self.entries.about(int(like)), is_described=not len(vectors))
        if isinstance(like, np.ndarray):
            if like.size != size:
                raise NovelpairError(f"like takes one vector of {size} features, not an array of shape {like.shape}.")
            return Example(like.reshape(1, size), "", is_described=False)
        item = _as_item(like)
        image = EmbeddedImage(item, fault=item.fault or "this model reads only text")
        if size and item.fault != NO_PHOTO:
            (image,) = self._searcher.embed([item])
        if image.vector is None and not about_of(item):
            raise NovelpairError(f"Cannot search for photos like {item.path}: {image.fault}.")
        vectors = np.empty((0, size), np.float32) if image.vector is None else image.vector[None]
        return Example(vectors, about_of(item), is_described=bool(about_of(item)))

    def _is_seen(self, terms: Sequence[Term]) -> bool:
        only_values = {term.field: term.values[0] for term in terms if term.words and len(term.values) == 1}
        attribute, object_ = (only_values.get(name or "") for name in (self._schema.attribute, self._schema.object))
        if not (attribute and object_):
            return True
        return bool(
            is_among(self._schema.vocabulary.encode([(attribute, object_)]), self._searcher.predictor.fitted.seen)[0]
        )


def check_paging(top_k: int, offset: int) -> None:
    check_top_k(top_k)
    if offset < 0:
        raise NovelpairError(f"offset is {offset}. Use 0 or more.")


def _values(field: Field, places: Sequence[int]) -> list[str]:
    return [field.values[place] for place in places]


def _as_item(like: PathLike | Image.Image | Item) -> Item:
    if isinstance(like, Item):
        return like
    if isinstance(like, Image.Image):
        return Item("the image", like)
    return Item(str(existing_path(like)))
