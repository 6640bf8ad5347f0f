"""What counts as a word, and when a text names a value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from novelpair.text.markup import row_text
from novelpair.text.mentions import find_mentions
from novelpair.text.spelling import style_of
from novelpair.text.terms import Tfidf, count_pieces, count_words_and_pairs
from novelpair.text.tokens import Tokens, name_key
from novelpair.text.variants import alike_titles


def named(text, *values):
    mentions = find_mentions(Tokens([row_text([text])]), values)
    return [values[index] for index in mentions.values[mentions.is_clear]]


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        ("A NAVY-blue cap", ["Blue", "Navy Blue"], ["Navy Blue"]),
        ("blue T-Shirt", ["Blue", "Tshirts"], ["Blue", "Tshirts"]),
        ("bluebell", ["Blue"], []),
        ("深红色连衣裙", ["红色"], ["红色"]),
        ("Fridge class A++", ["A", "A+", "A++"], ["A++"]),
        ("Orbit S9+ case", ["Orbit S9", "Orbit S9+"], ["Orbit S9+"]),
        ("Orbit S8+ case", ["Orbit S8"], []),
        ("Kettle 1.5 L", ["1.5 L", "15 L", "5 L"], ["1.5 L"]),
        ("Kettle 1,5L", ["1.5 L", "15 L", "5 L"], ["1.5 L"]),
        ("Bin 7.5 L", ["1.5 L", "15 L", "5 L"], []),
        ("Size 12.5", ["5", "12"], []),
        ("Size 8 1/2", ["8", "2", "8.5"], ["8.5"]),
        ("Size 7½", ["7", "7.5"], ["7.5"]),
        ("Size 8.0", ["8"], ["8"]),
        ("Down to -18", ["18", "-18"], ["-18"]),
        ("Boot 4E", ["4", "E"], []),
        ("Bib, 3-6 months", ["6 months"], []),
        ("Faux Leather Belt", ["Leather"], []),
        ("Faux Leather Belt", ["Leather", "Faux Leather"], ["Faux Leather"]),
        ("Wool-Free Cushion", ["Wool"], []),
        ("Scarf, free from wool", ["Wool"], []),
        ("Wool, free shipping", ["Wool"], ["Wool"]),
        ("Sac en simili cuir", ["Cuir"], []),
        ("Sac imitation de cuir", ["Cuir"], []),
        ("Jacke ohne Wolle", ["Wolle"], []),
        ("Bolso sin piel", ["Piel"], []),
        ("Borsa in finta pelle", ["Pelle"], []),
        ("KIRMIZI elbise", ["Kırmızı"], ["Kırmızı"]),
        ("ΚΟΚΚΙΝΟ φόρεμα", ["κόκκινο"], ["κόκκινο"]),
        ("TENCEL™ shirt", ["Tencel"], ["Tencel"]),
        ("रंग लाल। सूती", ["लाल"], ["लाल"]),
        ("軽量ｲﾔﾎﾝﾌﾞﾗｯｸ", ["ブラック"], ["ブラック"]),
        ("Tee <Grey> <XL>", ["Grey", "XL"], ["Grey", "XL"]),
        ('<span style="color: red">Last few</span>', ["Red"], []),
        ("&lt;span style=&quot;color: red&quot;&gt;Last few&lt;/span&gt;", ["Red"], []),
        ('[vc_btn color="green" title="Sizes"]', ["Green"], []),
        (r"Soft.\nRed cotton", ["Red"], ["Red"]),
    ],
)
def test_the_values_that_a_text_names(text, values, expected):
    assert named(text, *values) == expected


@given(
    st.lists(st.lists(st.sampled_from(["ab", "cd", "ef", "12", "x"]), max_size=6).map(" ".join), min_size=1, max_size=5)
)
def test_mentions_are_those_that_a_naive_search_finds(texts):
    values = "ab", "ab cd", "cd ef x", "12", "abcd"
    mentions = find_mentions(Tokens(texts), values)
    expected = [
        (row, value)
        for row, words in enumerate(map(str.split, texts))
        for start in range(len(words))
        for stop in range(start + 1, len(words) + 1)
        for value, name in enumerate(values)
        if "".join(words[start:stop]) == name.replace(" ", "")
    ]
    assert sorted(zip(mentions.rows.tolist(), mentions.values.tolist(), strict=True)) == sorted(expected)


@given(st.lists(st.text(max_size=30), min_size=1, max_size=4))
def test_any_text_is_cut_into_its_own_rows(texts):
    tokens = Tokens(texts)
    assert np.bincount(tokens.rows).tolist() == [len(Tokens([text])) for text in texts]
    assert count_pieces(tokens).matrix.shape[0] == len(tokens.deniers[tokens.starts[:-1]]) == len(texts)


def test_the_tfidf_is_scikit_learns():
    texts = ["red red cap", "blue cap with a red brim", "green hat", "hat hat hat"]
    counts = [count_words_and_pairs(Tokens(texts), in_title=True)]
    ours = Tfidf.fit(counts, [1], [1]).vectors(counts).toarray()
    theirs = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+").fit_transform(texts).toarray()
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)


@pytest.mark.parametrize("denied", ["faux leather", "leather-look", "Kunstleder", "lederfrei"])
def test_a_denied_word_shares_no_term_with_the_word(denied):
    tokens = Tokens([denied, "leather Leder"])
    for counts in count_words_and_pairs(tokens, in_title=True), count_pieces(tokens):
        assert (counts.matrix @ counts.matrix.T)[0, 1] == 0


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        (("250 ml", "500 ml"), "750ML", "750 ml"),
        (("1,5 l", "2 l"), "0.75L", "0,75 l"),
        (("7", "7.5"), "9 1/2", "9.5"),
        (("NIKE", "PUMA"), "Reebok", "REEBOK"),
        (("Nike", "Puma"), "NEW BALANCE", "New Balance"),
        (("12oz", "16 oz", "8-oz", "4 oz"), "10-oz", "10-oz"),
    ],
)
def test_a_new_value_is_spelt_as_its_column_spells(values, text, expected):
    assert style_of(values).spell(text) == expected


def test_a_name_is_the_same_however_it_is_spaced():
    assert name_key("500ml") == name_key("500 ML") != name_key("50 0ml")


def test_variants_are_alike_whatever_their_colours_are_called():
    titles = ["Aria Boot Red 38", "Aria Boot Navy Blue 39", "Kaya Mekko punainen", "Kaya Mekko sininen", "Ulla Cap"]
    titles += ["Oiva Muki punainen", "Oiva Muki sininen", "Tuuli Takki punainen", "Tuuli Takki sininen"]
    assert {frozenset(rows.tolist()) for rows in alike_titles(Tokens(titles))} == {
        frozenset(rows) for rows in ((0, 1), (2, 3), (5, 6), (7, 8))
    }
