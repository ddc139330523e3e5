"""What each column is for: a feature, an id, or the groups that rows come in.

A column's shape alone never drops it: hours rise by one, and a ticked box is mostly blank. It takes a name
or a place as well. A column that leaves a doubt is listed, so that its effect on the score can be measured.
"""

import re
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .cells import Cells, matching
from .column_names import Naming, default_names, names_time, naming
from .columns import Column, Form
from .forms import notation_of, read_column
from .spelling import Categories, Spelling, categories_of, spelling_of
from .table import Table
from .wording import InputError, quoted

GROUPS_ROWS = "groups the rows"
_DISTINCT = 0.9  # of an id's values
_FEWEST_STEMS = 10  # fewer are more likely prefixes, such as years
_FEWEST_GROUPS = {Naming.ID: 5, Naming.PERSON: 3}  # fewer are more likely categories
#: Chinese and Japanese put no spaces between words, so there each character counts as one.
_WORD = re.compile(r"[\u2e80-\U0010ffff]|[^\s\u2e80-\U0010ffff]+")
_DISTINCT_TEXTS, _FEWEST_WORDS, _WORDS_PER_CELL = 0.15, 6, 0.8


class ColumnChoices(NamedTuple):
    """What the user has settled about the columns."""

    candidates: list[int]
    kept: Set[int] = frozenset()  #: never dropped
    as_written: Set[int] = frozenset()  #: short codes are not merged
    as_text: Set[int] = frozenset()
    drops_bad_dates: bool = False  #: in place of an error, where a report will show it


class KnownLabels(NamedTuple):
    rows: np.ndarray  #: those that have a label
    values: np.ndarray  #: for each of them, a number or a class number
    class_count: int  #: 0 for numbers


@dataclass
class Roles:
    used: dict[int, Column] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  #: the reasons, by name
    doubtful: dict[int, Column] = field(default_factory=dict)  #: used or not, they could be features or ids

    @property
    def reasons(self) -> str:
        """Sentences on the first few columns that were dropped."""
        return "".join(f" {quoted(name)}: {reason}." for name, reason in list(self.dropped.items())[:3])


def counts_rows(values: np.ndarray) -> bool:
    """Counters may skip or start again."""
    return len(values) > 2 and np.mean(np.diff(values) == 1) > 0.9


def _whole_numbers(values: np.ndarray) -> np.ndarray | None:
    known = values[~np.isnan(values)]
    return known if len(known) and not (known[:100] % 1).any() and not (known % 1).any() else None


def _is_numbering(values: np.ndarray) -> bool:
    """From 0 or 1, in any order."""
    return values.min() in (0, 1) and counts_rows(ordered := np.sort(values)) and bool(np.diff(ordered).all())


def _naming(table: Table, column: int) -> Naming:
    if table.wholes[column] != table.names[column]:  # an item of a vector
        return Naming.NOTHING
    if table.has_header and column == 0 and table.names[:1] == default_names(1):
        return Naming.SAVED_INDEX  # a header with no name for its first column
    return naming(table.names[column])


def _repeats(table: Table, column: int, values: np.ndarray, share: float = _DISTINCT) -> bool:
    known = ~np.isnan(values)
    ids = values if np.nanmax(np.abs(values)) < 2**53 else table.cells[column].codes  # floats round long ids
    return len(np.unique(ids[known])) <= share * known.sum()


def numbers_rows(table: Table, column: int, values: np.ndarray) -> bool:
    """Whether a column of numbers is an id or a saved row index."""
    named, unnamed_first = _naming(table, column), column == 0 and not table.has_header
    if not (named or unnamed_first) or (known := _whole_numbers(values)) is None:
        return False
    if unnamed_first:
        return len(table.names) > 2 and len(known) >= 10 and _is_numbering(known)
    share = 0.5 if named == Naming.SAVED_INDEX else _DISTINCT  # frames that were joined repeat their indexes
    return counts_rows(known) or not _repeats(table, column, values, share)


def is_named_id(table: Table, column: int, values: np.ndarray) -> bool:
    """Whether numbers are ids, distinct or not."""
    return _naming(table, column) in _FEWEST_GROUPS and _whole_numbers(values) is not None


def holds_codes(table: Table, column: int) -> bool:
    """Whether numbers are padded with zeros, as postal codes are. Times and bearings have fewer digits."""
    cells = table.cells[column]
    if cells.typed is not None or not table.is_plain(column):
        return False
    if _whole_numbers(values := table.numbers(column, table.STRAY_CURE)) is None:
        return False
    smallest = np.argsort(values)[:: 1 + len(values) // 1000][:100]  # padding shows on these
    return bool(matching(cells.at(smallest), r"0\d{4,}").any())


def could_number_rows(table: Table, column: int, values: np.ndarray) -> bool:
    """Whether whole numbers run as an id would, though their name does not say so."""
    if names_time(table.names[column]) or (known := _whole_numbers(values)) is None or len(known) < 5:
        return False
    return (column == 0 and bool((np.diff(known) > 0).all())) or counts_rows(known) or _is_numbering(known)


def _follows_labels(values: np.ndarray, labels: KnownLabels) -> bool:
    """As in a table that was sorted by its label and then numbered."""
    steps = np.diff(labels.values[np.argsort(values[labels.rows])])
    if labels.class_count:
        return np.count_nonzero(steps) == labels.class_count - 1
    return bool((steps >= 0).all() or (steps <= 0).all())


def _reason_for_numbers(
    table: Table, position: int, column: Column, labels: KnownLabels | None
) -> str | None:
    assert isinstance(column.values, np.ndarray)
    if column.form.notation == "number" and numbers_rows(table, position, column.values):
        return "identifies the rows"
    is_counter = len(table.names) > 3 and len(table) >= 20 and not names_time(column.name)
    is_counter = is_counter and _whole_numbers(column.values) is not None and _is_numbering(column.values)
    if labels is None:  # there is no score to show what a counter does
        return "numbers the rows" if is_counter and position == 0 else None
    if is_counter and _follows_labels(column.values, labels):
        return f"numbers rows that are sorted by {'class' if labels.class_count else 'their label'}"
    return None


def _reason_for_text(table: Table, position: int, column: Column) -> str | None:
    assert isinstance(column.values, Categories)
    is_named_number = table.is_plain(position) and _naming(table, position)
    if is_named_number and counts_rows(table.numbers(position, table.STRAY_CURE)):
        return "identifies the rows"  # an id that starts again
    rows, values = len(column.values.codes), sum(map(bool, column.values.keys))
    if (2 * values > rows and values > 10) or values == rows > 3:
        return f"identifies the rows ({values:,} values in {rows:,} rows)"
    return None


def _read(table: Table, position: int, choices: ColumnChoices) -> Column | str:
    """The column, or the reason why it says nothing."""
    notation = "text" if position in choices.as_text else notation_of(table, position)
    if _naming(table, position) >= Naming.ID and notation == "number" and table.has_words(position):
        notation = "text"  # 17, 18, 18b
    try:
        column = read_column(table, position, notation, table.STRAY_CURE, position in choices.as_written)
    except InputError as error:
        if notation != "date" or position in choices.kept or not choices.drops_bad_dates:
            raise
        return f"dates that cannot be read ({str(error).removesuffix(table.STRAY_CURE).strip()})"
    values = column.values
    if isinstance(values, Categories):
        is_constant, is_empty = len(values.keys) == 1, values.keys == [""]
    else:
        is_constant, is_empty = column.form.low == column.form.high, bool(np.isnan(values).all())
        is_tick = is_constant and not is_empty and np.isnan(values).any()  # 1 or blank
        is_id = notation == "number" and is_named_id(table, position, values)
        if is_tick or (is_id and not is_constant and _repeats(table, position, values)):
            return read_column(table, position, "text")
    if is_constant and position not in choices.kept:
        return "empty" if is_empty else "the same in every row"
    return column


def group_numbers(ids: Categories) -> np.ndarray:
    """The same number for rows with the same id. A blank cell stands alone.

    They are shuffled, since folds take groups in turn, and ids may follow a pattern that the label does too.
    """
    numbers = np.random.default_rng(0).permutation(len(ids.keys))[ids.codes]
    return np.where(ids.is_filled, numbers, len(ids.keys) + np.arange(len(numbers)))


def read_id(table: Table, column: int, by_stem: bool = False) -> Column:
    spelling = spelling_of(cells := table.cells[column])._replace(by_stem=by_stem)
    return Column(table.names[column], Form("text", spelling=spelling), categories_of(cells, spelling))


def _as_groups(table: Table, column: int, labels: KnownLabels) -> Column | None:
    """The ids, if they repeat. Distinct ones may still repeat in all but their last part."""
    cells = table.cells[column]
    are_distinct = (distinct := len(cells.distinct.texts)) == len(table)
    if notation_of(table, column) == "number" and not table.has_words(column):
        if are_distinct or _whole_numbers(table.numbers(column, table.STRAY_CURE)) is None:
            return None
    elif distinct <= 10 and not re.search(r"\d", "".join(cells.texts)):
        return None  # such as the subjects of a school
    stem_of, key_of = Spelling(by_stem=True).key, Spelling().key
    if are_distinct and all(stem_of(text) == key_of(text) for text in cells.sample):
        return None
    ids = read_id(table, column, by_stem=are_distinct)
    assert isinstance(ids.values, Categories)
    sizes = np.bincount(groups := group_numbers(ids.values)[labels.rows])
    fewest = _FEWEST_STEMS if are_distinct else _FEWEST_GROUPS[_naming(table, column)]
    if sizes.max() == 1 or np.count_nonzero(sizes) < fewest:
        return None
    classes = labels.class_count  # an id of the class itself would leave no class on both sides
    return ids if not classes or len(np.unique(groups * classes + labels.values)) > classes else None


def repeated_id(table: Table, columns: list[int], labels: KnownLabels) -> tuple[int, Column] | None:
    """The column that groups the rows. A person's id comes before any other."""
    named = [column for column in columns if _naming(table, column) in _FEWEST_GROUPS]
    named.sort(key=lambda column: -_naming(table, column))
    return next(((column, ids) for column in named if (ids := _as_groups(table, column, labels))), None)


def _is_wordy(cells: Cells) -> bool:
    """Whether they are sentences or names. Categories repeat more, and ids have digits in place of words."""
    rows, distinct = np.count_nonzero(cells.filled[cells.codes]), np.count_nonzero(cells.filled)
    if distinct <= max(_DISTINCT_TEXTS * rows, 10 if distinct == rows else 20):
        return False
    words = [word for word in _WORD.findall(" ".join(cells.sample)) if not re.search(r"\d|^\W+$", word)]
    return len(set(words)) >= _FEWEST_WORDS and len(words) >= _WORDS_PER_CELL * len(cells.sample)


def assign_roles(
    table: Table, choices: ColumnChoices, labels: KnownLabels | None, group: int | None,
    helps: Callable[[Categories], bool] = lambda _: False,
) -> Roles:  # fmt: skip
    """`helps` says whether some texts tell of the label. If they do not, they would only add noise."""
    roles = Roles()
    for position in choices.candidates:
        column, reason = _read(table, position, choices), None
        if isinstance(column, str):
            roles.dropped[table.names[position]] = column
            continue
        texts = column.values if isinstance(column.values, Categories) else None
        is_kept = position in choices.kept
        is_open = position not in table.declared.unused and _naming(table, position) < Naming.PERSON
        is_wordy = texts and position not in choices.as_text and _is_wordy(table.cells[position])
        if texts and is_wordy and (is_kept or (is_open and (len(choices.candidates) == 1 or helps(texts)))):
            column = column._replace(form=column.form._replace(is_free_text=True))
        if is_kept or column.form.is_free_text:
            in_doubt = False
        elif position in table.declared.unused:
            reason, in_doubt = "the file marks it as no feature", False
        elif position == group:
            reason, in_doubt = GROUPS_ROWS, False
        elif isinstance(column.values, Categories):
            reason = _reason_for_text(table, position, column)
            if reason and labels and is_wordy and is_open:
                reason += ", and its words say nothing of the label"
            in_doubt = bool(reason) and len(column.values.keys) < _DISTINCT * len(table)
        else:
            reason = _reason_for_numbers(table, position, column, labels)
            unsure = _naming(table, position) <= Naming.NUMBER
            in_doubt = unsure if reason else could_number_rows(table, position, column.values)
        if in_doubt:
            roles.doubtful[position] = column
        if reason:
            roles.dropped[column.name] = reason
        else:
            roles.used[position] = column
    if not roles.used:  # then a column that could be a feature must be one
        roles.used = roles.doubtful = dict(roles.doubtful)
        for column in roles.used.values():
            roles.dropped.pop(column.name, None)
    return roles


def _reason_without_labels(table: Table, column: int) -> str | None:
    """Found without reading the column, which takes long for a million names."""
    if column == table.declared.label:
        return "the file marks it as the label"
    notation = notation_of(table, column)
    if notation == "text" or (notation == "number" and holds_codes(table, column)):
        values = len(table.cells[column].distinct.texts)
        if values == len(table) > 1 or 2 * values > max(len(table), 20):
            return "identifies the rows"
    if _naming(table, column) not in _FEWEST_GROUPS or notation not in ("text", "number"):
        return None
    if notation == "text" or table.has_words(column):
        return "an id"
    return "an id" if is_named_id(table, column, table.numbers(column, table.STRAY_CURE)) else None


def unlabelled_roles(table: Table, choices: ColumnChoices) -> Roles:
    """Without a label, nothing would learn to discount an id, so those that repeat are dropped too."""
    open_columns = (column for column in choices.candidates if column not in choices.kept | choices.as_text)
    reasons = {column: why for column in open_columns if (why := _reason_without_labels(table, column))}
    others = [column for column in choices.candidates if column not in reasons]
    codes = {c for c in others if notation_of(table, c) == "number" and holds_codes(table, c)}
    choices = choices._replace(candidates=others, as_text=choices.as_text | codes)
    roles = assign_roles(table, choices, None, None)
    roles.dropped = {table.names[column]: why for column, why in reasons.items()} | roles.dropped
    return roles
