"""A collection of photos that a model can search."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from novelpair.backbones.phrases import phrase_vector
from novelpair.backbones.spec import FeatureSpec, spec_of
from novelpair.errors import NovelpairError, UnknownWord
from novelpair.filling.engine import Engine
from novelpair.filling.predictor import Predictor
from novelpair.io.files import PathLike, existing_path
from novelpair.io.items import Item, Skipped
from novelpair.labels.vocabulary import is_among
from novelpair.pairs.ranking import check_top_k
from novelpair.pairs.trained_head import TrainedHead
from novelpair.search.database import Database
from novelpair.search.indexing import Embed
from novelpair.search.lexicon import Lexicon
from novelpair.search.matching import Condition, Matcher, SearchRequest, kept_conditions
from novelpair.search.photo_store import PhotoStore
from novelpair.search.queries import QueryParser, Where
from novelpair.search.results import Match, Matches, Term
from novelpair.search.score_store import ScoreStore
from novelpair.search.synonyms import Synonyms, read_synonyms
from novelpair.text.words import words_of

Like = PathLike | Image.Image | Item | np.ndarray | int
SYNONYMS_FILE = "synonyms.csv"
_LEAST_FIT = 0.01


@dataclass(frozen=True)
class Searcher:
    """The parts of a model that searching needs."""

    predictor: Predictor
    head: TrainedHead
    spec: FeatureSpec | None
    embed: Embed
    embed_phrase: Callable[[str], np.ndarray | None]
    """None if that cannot be done."""

    @classmethod
    def of(cls, engine: Engine) -> "Searcher":
        spec = spec_of(engine.stored.backbone)
        return cls(engine.predictor(), engine.head(), spec, engine.embed, partial(phrase_vector, spec))


class Index:
    """A collection of images, ready for many searches. `Model.index` makes or opens it, and `len` counts its images.

    A stored index shows what other processes add to it and remove from it. Threads may share one.

    Attributes:
        skipped: The images that could not be read, with the reasons.
        added: How many images `Model.index` added to it.
        changed: How many it embedded again, because their files had changed.
        removed: How many it removed.
        photos: Its store of photos, whose members may change between releases.
        scores: Likewise of what the model makes of them.
    """

    def __init__(self, searcher: Searcher, database: Database, synonyms: Synonyms | None = None) -> None:
        self._searcher = searcher
        self._head = searcher.head
        self._schema = searcher.predictor.schema
        self.photos = PhotoStore(database)
        self.scores = ScoreStore(self.photos, searcher.predictor)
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
        return len(self.photos)

    @property
    def paths(self) -> list[str]:
        """The images that can be found. A stored index holds absolute paths."""
        return self.photos.paths()

    def id_of(self, path: PathLike) -> int | None:
        """An image's number, which stays the same whatever is added, removed or changed. None if it is not here.

        Args:
            path: As a `Match` gives it.
        """
        return self.photos.id_of(os.fspath(path))

    def path_of(self, id: int) -> str | None:
        """The image with this number. None if there is none.

        Args:
            id: As `id_of` gives it.
        """
        return self.photos.path_of(id)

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
        """Find the images most likely to show what is asked for.

        Args:
            query: A phrase as a shopper types it, such as "mens navy shirts". It may name values of any fields.
            attribute: The attribute to look for, in place of a phrase. It may be a value of any field, and
                "pattern=plain" says which.
            object: The object to look for, in place of a phrase.
            where: Values by field, such as {"colour": "red"}. Of a list, any will do; a multi-valued field needs all.
            like: A photo that the results should resemble: a file, a PIL image, a vector, or an id in this index.
                Beside a query or `where`, the fields that those do not name stay as they are in the photo.
            top_k: How many images to return.
            offset: How many of the best to pass over first.

        Example:
            >>> index.search(like="blue-bag.jpg", where={"colour": "red"})[0].path
            'photos/red-bag.jpg'
        """
        check_paging(top_k, offset)
        request, terms = self._understand(query, attribute, object, where, like)
        self.scores.catch_up()
        with self.photos.database.transaction():
            ids, scores = Matcher(self.scores, request).best(offset + top_k)
            found = zip(ids[offset:].tolist(), scores[offset:].tolist(), strict=True)
            results = [Match(self.photos.path_of(id_) or "", score) for id_, score in found]
        nothing_fits = bool(request.conditions) and request.text is None and not (scores >= _LEAST_FIT).any()
        return Matches(self._is_seen(terms), results, self.skipped, terms, nothing_fits)

    def check(self, query: str | None = None, **arguments: Any) -> None:
        """Refuse a search that cannot be understood, even before the index has any images.

        Args:
            query: As in `search`.
            **arguments: Its `attribute`, `object`, `where` and `like`.
        """
        like = arguments.get("like")
        like = np.ones(self._head.feature_size) if isinstance(like, int | np.integer) else like
        self._understand(query, arguments.get("attribute"), arguments.get("object"), arguments.get("where"), like)

    def _understand(
        self, phrase: str | None, attribute: str | None, object_: str | None, where: Where | None, like: Like | None
    ) -> tuple[SearchRequest, list[Term]]:
        query = self._parser.parse(phrase, attribute, object_, where)
        if not query.wanted and not query.other_words and like is None:
            raise NovelpairError("Say what to search for, with --query, --like, --where, --attribute or --object.")
        conditions = [Condition(wanted.field, wanted.places) for wanted in query.wanted]
        terms = [_term(wanted.words, condition) for wanted, condition in zip(query.wanted, conditions, strict=True)]
        text = None
        if query.other_words:
            text = self._phrase_vector(phrase or "", query.other_words[0])
            terms.append(Term(" ".join(query.other_words), None, []))
        if like is None:
            return SearchRequest(conditions, text=text), terms

        vector, about = self._example(like)
        if conditions:
            named = [condition.field for condition in conditions]
            fields = [field for field in self._schema.fields if field not in named and not field.multi_valued]
            log_probabilities, _ = self.scores.describe(vector, [about])
            kept = kept_conditions(fields, self._schema, log_probabilities)
            conditions += kept
            terms += [_term(None, condition) for condition in kept]
        return SearchRequest(conditions, self.scores.likeness.looks(vector)[0], text), terms

    def _phrase_vector(self, phrase: str, unknown_word: str) -> np.ndarray:
        vector = self._searcher.embed_phrase(phrase.lower())
        if vector is None:
            nearest = self._lexicon.nearest(unknown_word)
            better = nearest and " ".join(nearest if word == unknown_word else word for word in words_of(phrase))
            raise UnknownWord(f'Nothing here is called "{unknown_word}". {self._lexicon.hint(unknown_word)}', better)
        return vector

    def _example(self, like: Like) -> tuple[np.ndarray, str]:
        """The photo's vector [1, D], and what the index knows of its row."""
        if isinstance(like, int | np.integer):
            with self.photos.database.transaction():
                if self.path_of(int(like)) is None:
                    raise NovelpairError("No image of the index has this id. It may have been removed.")
                return self.photos.vectors(np.array([like])), self.photos.about(int(like))
        if isinstance(like, np.ndarray):
            size = self._head.feature_size
            if like.size != size:
                raise NovelpairError(f"like takes one vector of {size} features, not an array of shape {like.shape}.")
            (image,) = self._searcher.embed(like.reshape(1, size))
        else:
            (image,) = self._searcher.embed([_as_item(like)])
        if image.vector is None:
            raise NovelpairError(f"Cannot search for photos like {image.item.path}: {image.fault}.")
        return image.vector[None], ""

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


def _term(words: str | None, condition: Condition) -> Term:
    return Term(words, condition.field.name, [condition.field.values[place] for place in condition.places])


def _as_item(like: PathLike | Image.Image | Item) -> Item:
    if isinstance(like, Item):
        return like
    if isinstance(like, Image.Image):
        return Item("the image", like)
    return Item(str(existing_path(like)))
