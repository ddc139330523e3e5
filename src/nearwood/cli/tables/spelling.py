"""Which texts in a column are one category, and which stand for no value."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from ..._learn.columns import Categories
from ..._learn.spelling import Spelling, category_key

#: Short forms count only in a column that holds nothing but one family's words.
_FAMILIES = (
    {"y": "yes", "true": "yes", "n": "no", "false": "no"},
    {"t": "yes", "true": "yes", "f": "no", "false": "no"},
    {"m": "male", "f": "female"},
)
_REGIONS = {"EMEA", "APAC", "LATAM", "ASIA"}
_MOST_CODES = 1000


def _family_of(keys: set[str]) -> dict[str, str]:
    return next((family for family in _FAMILIES if keys <= {"", *family, *family.values()}), {})


def _case_counts(counts: Counter[str]) -> bool:
    """Whether the cells are genotypes such as AA and Aa, or an alphabet in both cases."""
    folded = {cell.lower() for cell in counts}
    if len(folded) == 1 < len(counts):
        return folded.isdisjoint("ynx")  # those are ticks
    genotypes = (c for c in counts if len(c) == 2 and c[0] != c[1] == c[0].swapcase())
    if any(cell.upper() in counts or cell.lower() in counts for cell in genotypes):
        return True
    capitals = [cell for cell in counts if len(cell) == 1 and cell.isupper() and cell.lower() in counts]
    upper, lower = (sum(counts[case(cell)] for cell in capitals) for case in (str.upper, str.lower))
    return len(capitals) >= 5 and 3 * min(upper, lower) > max(upper, lower)


def _codes(values: set[str]) -> tuple[str, ...]:
    """NA is North America or Namibia among such codes as EU, and Na is sodium beside Mg."""
    if values.isdisjoint({"NO", "No", "OK", "Ok"}) or len(values) > 5:
        capitals = all(re.fullmatch("[A-Z]{2,5}", value) for value in values)
        if values & _REGIONS or (capitals and any(len(value) == 2 for value in values)):
            return ("NA",)
        if all(re.fullmatch("[A-Z][a-z]?", value) for value in values) and not all(map(str.isupper, values)):
            return ("Na",)
    return ()


def spelling_of(cells: pa.Array) -> Spelling:
    distinct, counts = (part[:_MOST_CODES].to_pylist() for part in cells.value_counts().flatten())
    filled = Counter(
        {cell: count for cell, count in zip(distinct, counts, strict=True) if category_key(cell)}
    )
    case_counts = _case_counts(filled)
    synonyms = () if case_counts else tuple(_family_of(set(map(category_key, filled))).items())
    return Spelling(case_counts, tuple(code for code in _codes(set(filled)) if code in distinct), synonyms)


def categories_of(cells: pa.Array, spelling: Spelling) -> Categories:
    encoded = cells.dictionary_encode()
    texts, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    text_keys = list(map(spelling.key, texts))
    keys = sorted(set(text_keys))
    code_of = {key: code for code, key in enumerate(keys)}
    spellings: list[list[str]] = [[] for _ in keys]
    for text in np.argsort(-np.bincount(codes), kind="stable").tolist():
        spellings[code_of[text_keys[text]]].append(texts[text])
    return Categories(np.array([code_of[key] for key in text_keys])[codes], keys, spellings, spelling)
