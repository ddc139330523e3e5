"""Free text as TF-IDF over its terms: words, pairs of words, and letter runs, which outlast typing errors."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

HASHES = 2**20  #: a term is known by its hash, so that a model saves only numbers
_VECTOR_LENGTH, _WORD_WEIGHT = 512, 4
#: Punctuation, symbols, and the characters of Chinese and Japanese, which put no spaces between words.
_WORD_BY_ITSELF = re.compile(r"([!-/:-@\[-`{-~\u2000-\U0010ffff])")
_ACCENT_OR_SURROGATE = re.compile(r"[\u0300-\u036f\ud800-\udfff]")
Sizes = tuple[int, ...]


def _terms(text: str, run_lengths: Sizes, word_counts: Sizes) -> list[tuple[str, int]]:
    plain = _ACCENT_OR_SURROGATE.sub("", unicodedata.normalize("NFKD", text).casefold())
    words = _WORD_BY_ITSELF.sub(r" \1 ", plain).split()
    spaced = " ".join(["", *words, ""])
    runs = [(spaced[end - size : end], 1) for size in run_lengths for end in range(size, len(spaced) + 1)]
    phrases = (words[end - size : end] for size in word_counts for end in range(size, len(words) + 1))
    return runs + [(f" {' '.join(phrase)} ", _WORD_WEIGHT) for phrase in phrases]


def count_terms(texts: Sequence[str], runs: Sizes = (2, 3, 4), phrases: Sizes = (1, 2)) -> csr_array:
    """A row for each text, and a column for each hash."""
    hasher = FeatureHasher(HASHES, input_type="pair", dtype=np.float32, alternate_sign=False)
    return csr_array(hasher.transform(_terms(text, runs, phrases) for text in texts))


def rarities_in(counts: csr_array) -> np.ndarray:
    """The inverse document frequency of each column."""
    uses = np.bincount(counts.indices, minlength=counts.shape[1]).clip(1)
    return (1 + np.log(counts.shape[0] / uses)).astype(np.float32)


def tf_idf(counts: csr_array, rarities: np.ndarray) -> csr_array:
    return csr_array(normalize(counts.sqrt() * rarities))


def text_vectors(*tables: Sequence[str]) -> list[np.ndarray]:
    """Unit vectors, for a search without labels. The first table's texts say which letter runs are rare.

    A run's hash gives it a place and a sign. Runs that share a place then mostly cancel in a product.
    """
    counts, hashes = [count_terms(texts, runs=(2, 3), phrases=()) for texts in tables], np.arange(HASHES)
    signed = rarities_in(counts[0]) * np.where(hashes < HASHES // 2, np.float32(1), -1)
    folding = csr_array((signed, (hashes, hashes % _VECTOR_LENGTH)))
    return [normalize(each.sqrt() @ folding).toarray() for each in counts]
