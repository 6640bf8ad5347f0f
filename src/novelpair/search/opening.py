"""From what a user names to an index: a stored one, a new one in a folder, or one that lasts as long as the program."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike
from novelpair.io.items import Item
from novelpair.search.database import Database, create_database, open_database
from novelpair.search.index import Index, Searcher
from novelpair.search.indexing import Indexer
from novelpair.search.synonyms import Synonyms


def prepare_index(
    searcher: Searcher,
    images: Iterator[Item] | np.ndarray,
    out: PathLike | None = None,
    prune: bool = False,
    synonyms: Synonyms | None = None,
) -> tuple[Index, Callable[[], None]]:
    """The index, and a function that does the slow part: embedding and scoring what the index lacks."""
    if prune and out is None:
        raise NovelpairError("Only a stored index can be pruned. Give its folder as out.")
    size = searcher.size
    open_index = partial(open_database, spec=searcher.spec, size=size)
    if isinstance(images, np.ndarray) and not size:
        raise NovelpairError("This model reads only text, so it cannot search vectors. Give it a table.")
    if not isinstance(images, np.ndarray):
        first = list(islice(images, 2))
        if out is None and len(first) == 1 and first[0].is_index:
            stored = Index(searcher, open_index(Path(first[0].path)), synonyms)
            return stored, stored.scores.catch_up
        images = chain(first, images)
    index = Index(searcher, Database() if out is None else create_database(out, searcher.spec, size), synonyms)

    def add_images() -> None:
        indexer = Indexer(index.scores, searcher.embed)
        if isinstance(images, np.ndarray):
            indexer.add_vectors(images)
        else:
            indexer.add_items(images, open_index)
        indexer.check_something_is_usable()
        if prune:
            indexer.prune()
        index.skipped = indexer.skipped
        index.added = indexer.counts["added"]
        index.changed = indexer.counts["changed"]
        index.removed = indexer.counts["removed"]

    return index, add_images
