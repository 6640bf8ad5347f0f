"""A plain bag of words, for quick judgements that need no model."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, diags_array

from novelpair.text.tokens import Tokens

_TITLE_WEIGHT = 2


def word_vectors(texts: Sequence[str]) -> csr_array:
    """[N, D]: TF-IDF of unit length. A text without words has zeros."""
    tokens = Tokens(texts)
    places = np.flatnonzero(tokens.is_word)
    keys, columns = np.unique(tokens.each("key", places), return_inverse=True)
    weights = np.where(tokens.in_title[places], _TITLE_WEIGHT, 1).astype(np.float32)
    counts = csr_array((weights, (tokens.rows[places], columns)), shape=(len(texts), len(keys) + 1))
    rarity = np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=counts.shape[1]))) + 1
    vectors = counts.log1p() @ diags_array(rarity)
    lengths = np.sqrt(vectors.power(2).sum(axis=1))
    return csr_array(diags_array(1 / np.maximum(lengths, 1e-9)) @ vectors, dtype=np.float32)
