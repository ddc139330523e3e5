"""How one column becomes features, the floats that distances are measured between."""

from collections import Counter
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._tables.columns import NOTATIONS, Values
from .._tables.spelling import Categories, Spelling, value_key

MOST_ONE_HOT = 20  #: text with more values is replaced by the mean label of each
_CYCLES = {"day": 1.0, "week": 7.0, "year": 365.2425}  # in days
_MONTH_ENDS = 4  # monthly dates fall on one day of the month, or on the 28th to the 31st
_FEWEST_TURNS = 1.5  # in less time, a cycle only repeats the trend

#: What a feature holds.
NUMBER, FLAG, TARGET, CYCLE = "number", "flag", "target", "cycle"


@dataclass(frozen=True)
class NumberEncoding:
    """The value, or `fill` for a gap; then a sine and a cosine for each cycle; then whether it is a gap."""

    name: str
    type: str
    fill: float
    low: float
    high: float
    marks_gaps: bool = False
    cycles: tuple[str, ...] = ()

    @classmethod
    def fit(cls, name: str, type: str, values: np.ndarray, fewest_gaps: float = 0) -> "NumberEncoding":
        """From this share of gaps on, that a value is missing is a feature of its own."""
        known = values[~np.isnan(values)]
        marks_gaps = len(values) - len(known) >= max(1, fewest_gaps * len(values))
        if not len(known):
            return cls(name, type, 0.0, 0.0, 0.0)
        cycles = _cycles_in(known) if type == "date" else ()
        median = 2 * float(np.median(known / 2))  # the sum of the middle two could overflow
        return cls(name, type, median, float(known.min()), float(known.max()), marks_gaps, cycles)

    @property
    def kinds(self) -> list[str]:
        first = FLAG if self.type == "boolean" else NUMBER
        return [first] + [CYCLE] * (2 * len(self.cycles)) + [FLAG] * self.marks_gaps

    @property
    def feature_names(self) -> list[str]:
        waves = [f"{self.name}: {cycle} {wave}" for cycle in self.cycles for wave in ("sine", "cosine")]
        return [self.name, *waves] + [f"{self.name}: missing"] * self.marks_gaps

    def encode(self, values: Values) -> np.ndarray:
        assert isinstance(values, np.ndarray)
        blank = np.isnan(values)
        features = [np.where(blank, self.fill, values)]
        for period in map(_CYCLES.__getitem__, self.cycles):
            # Rounded, so that the same hour on two days is the same, to the last bit.
            angles = 2 * np.pi * (np.round(features[0] % period / period, 9) % 1)
            features += [np.where(blank, 0, wave(angles)) for wave in (np.sin, np.cos)]
        return np.column_stack(features + [blank] * self.marks_gaps)


def _cycles_in(days: np.ndarray) -> tuple[str, ...]:
    """The cycles that the dates span, and within which they vary."""
    dates = np.floor(days).astype(np.int64).astype("M8[D]")
    months = dates.astype("M8[M]")
    is_monthly = len(np.unique(dates - months)) <= _MONTH_ENDS
    varies = {
        "day": np.ptp(days % 1) > 0,
        "week": np.ptp(dates.astype(np.int64) % 7) > 0 and not is_monthly,
        "year": np.ptp(months.astype(np.int64) % 12) > 0,
    }
    return tuple(
        name for name, period in _CYCLES.items() if varies[name] and np.ptp(days) >= _FEWEST_TURNS * period
    )


@dataclass(frozen=True, eq=False)
class TextEncoding:
    """Each text is looked up in `table`, whose last row serves for the unknown."""

    name: str
    method: str  #: "one-hot" or "target"
    keys: list[str]
    table: np.ndarray
    spelling: Spelling
    shown: list[str]  #: the usual spelling of each key, where features are named by them
    new_share: float  #: of the rows like those of training, whose value it can be expected not to know
    type: str = field(default="text", init=False)

    @classmethod
    def one_hot(cls, name: str, values: Categories) -> "TextEncoding":
        """Equally common values are in order of appearance, so that their names play no part."""
        codes, firsts, counts = np.unique(values.codes, return_index=True, return_counts=True)
        commonest = np.lexsort((firsts, -counts))[:MOST_ONE_HOT]
        codes, new_share = codes[commonest], usually_new(counts[commonest], len(values.codes))
        keys, shown = [values.keys[code] for code in codes], [values.spellings[code][0] for code in codes]
        return cls(name, "one-hot", keys, np.eye(len(keys) + 1, len(keys)), values.spelling, shown, new_share)

    @property
    def kinds(self) -> list[str]:
        return [TARGET if self.method == "target" else FLAG] * self.table.shape[1]

    @property
    def feature_names(self) -> list[str]:
        if self.method == "target":
            return [f"{self.name}: mean label {at + 1}" for at in range(self.table.shape[1])]
        return [
            f"{self.name} = {text}" if key else f"{self.name}: missing"
            for key, text in zip(self.keys, self.shown, strict=True)
        ]

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {key: row for row, key in enumerate(self.keys)}

    @cached_property
    def _row_of_similar(self) -> dict[str, int]:
        """Another type or program may spell a value otherwise. That counts where only one value fits."""
        similar = list(map(value_key, self.keys))
        counts = Counter(similar)
        rows = {key: row for row, key in enumerate(similar) if key and counts[key] == 1}
        return rows | ({"": self._row_of[""]} if "" in self._row_of else {})

    def rows_for(self, values: Categories) -> np.ndarray:
        """The row of `table` for each of these rows; -1 for the unknown."""
        keys, places = values.present
        rows = np.empty(len(keys), np.intp)
        for at, key in enumerate(keys):
            row = self._row_of.get(key)
            rows[at] = self._row_of_similar.get(value_key(key), -1) if row is None else row
        return rows[places]

    def encode(self, values: Values) -> np.ndarray:
        assert isinstance(values, Categories)
        return self.table[self.rows_for(values)]


def usually_new(counts: np.ndarray, rows: int) -> float:
    """Good and Turing's estimate: the share of rows whose value would be unknown, had they been left out."""
    return float(1 - counts[counts > 1].sum() / rows)


@dataclass(frozen=True, eq=False)
class TermEncoding:
    """Free text: its TF-IDF times `table`, whose columns are `topics` and then estimates of the label."""

    name: str
    terms: np.ndarray  #: hashes
    rarities: np.ndarray
    table: np.ndarray  #: float16, which keeps a model file small
    topics: int
    type: str = field(default="text", init=False)

    @property
    def kinds(self) -> list[str]:
        return [NUMBER] * self.topics + [TARGET] * (self.table.shape[1] - self.topics)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}: text {at + 1}" for at in range(self.table.shape[1])]

    def encode(self, values: Values) -> np.ndarray:
        from .terms import count_terms, tf_idf  # late, since most searches need no scikit-learn

        assert isinstance(values, Categories)
        texts, places = values.present
        counts = count_terms([*texts, ""])  # an empty list is refused
        return (tf_idf(counts[:, self.terms], self.rarities) @ self.table)[places]


Encoding = NumberEncoding | TextEncoding | TermEncoding


def encoding_state(encoding: Encoding) -> dict[str, Any]:
    state = {part.name: getattr(encoding, part.name) for part in fields(encoding)}
    return state | ({"spelling": list(encoding.spelling)} if isinstance(encoding, TextEncoding) else {})


def restore_encoding(state: dict[str, Any]) -> Encoding:
    """Checks the state, since it may come from a file."""
    name, kind = str(state["name"]), state["type"]
    if "terms" in state:
        terms, rarities, table = (np.asarray(state[part]) for part in ("terms", "rarities", "table"))
        if terms.shape == rarities.shape == table.shape[:-1] and np.isfinite(table).all():
            return TermEncoding(name, terms, rarities, table, range(table.shape[1])[state["topics"]])
    elif kind == "text":
        keys, table = list(map(str, state["keys"])), np.asarray(state["table"], np.float64)
        fits = table.ndim == 2 and table.size and len(table) == len(keys) + 1 and np.isfinite(table).all()
        if fits and state["method"] in ("one-hot", "target"):
            spelling, shown = Spelling.from_saved(state["spelling"]), list(map(str, state.get("shown", keys)))
            new_share = float(state.get("new_share", 0))
            return TextEncoding(name, state["method"], keys, table, spelling, shown, new_share)
    elif kind in NOTATIONS and np.isfinite(state["fill"]) and set(state["cycles"]) <= set(_CYCLES):
        fill, low, high = (float(state[part]) for part in ("fill", "low", "high"))
        return NumberEncoding(name, kind, fill, low, high, bool(state["marks_gaps"]), tuple(state["cycles"]))
    raise ValueError("a column is of no known kind")
