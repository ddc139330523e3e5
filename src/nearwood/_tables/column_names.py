"""What a column's name says that it holds."""

import re
import unicodedata
from collections import Counter
from enum import IntEnum
from functools import cache

from .._core.columns import are_numbered
from .units import split_unit

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+|#")
#: As pandas, R and Spark head the row index that they save.
_SAVED_INDEX = re.compile(r"(?i:unnamed: ?\d+(?:\.\d+)?|level_0|index|idx|_c0|row[ _.]?names?|\.\.\.1)")
_PEOPLE = (
    "patient|subject|subj|participant|person|individual|respondent|customer|cust|client|user|student|employee"
    "|player|speaker|account|acct|donor|kunde|cliente"
)
#: Alone, these may be counts or kinds.
_MEMBERS = f"{_PEOPLE}|member|emp|passenger|driver|applicant|household|family|kunden"
_THINGS = "specimen|sample|device|session"
_NUMBERED_THINGS = f"{_THINGS}|animal|mouse|rat|machine|case|serial|invoice|policy|claim|loan|booking"
_ROWS = (
    f"{_NUMBERED_THINGS}|row|record|rec|obs|observation|entry|line|item|instance|order|ticket|transaction"
    "|visit|point|node|vertex|station|site|product|store|movie"
)
_ID = "id|ids|uid|uuid|guid|pid|pk|identifier|mrn|ssn"
_NUMBER = "no|nr|num|number|nbr|nummer|numero|#|code|key|ref|serial"
_KIND = "type|kind|category|cat|class|status|state|gender|sex|level|grade|genre|method|mode|plan|reason|color"
_TIME = (
    "t|time|timestamp|ts|date|datetime|step|timestep|period|epoch|frame|sec|second|minute|hour|hr|day|week"
    "|month|quarter|year|yr|jahr|año|ano|année|年|年份"
)
_AXES = {"x": "x", "y": "y", "z": "z", "easting": "x", "northing": "y"}

_PERSON_ID = rf"(?:.* )?(?:{_MEMBERS}) ?(?:{_ID}|{_NUMBER}|name)|(?:{_ID}) (?:{_MEMBERS})|{_PEOPLE}"
_OTHER_ID = (
    rf"(?:.* )?(?:{_ID})|id .*|(?:{_ROWS})id|(?:{_NUMBERED_THINGS}) ?(?:{_NUMBER})|{_THINGS}|name|.*编号|序号"
)
_NUMBERED = rf"(?:.* )?(?:{_NUMBER})|(?:{_ROWS}) ?(?:{_NUMBER}|index|idx)?|.*nummer"


class Naming(IntEnum):
    """How surely a name stands for an identifier. The surest comes last."""

    NOTHING = 0
    NUMBER = 1  #: such as "house number" or "row", an id only if its values are distinct
    ID = 2
    PERSON = 3
    SAVED_INDEX = 4


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def names_time(name: str) -> bool:
    words = _words(split_unit(name)[0])
    return bool(re.fullmatch(rf"(?:{_TIME})s?(?: (?:{_NUMBER}|{_ID}|index|of .*))?", words))


def names_moment(name: str) -> bool:
    """Whether numbers under this name never come round again, as hours and months do."""
    return bool(re.fullmatch(r"year|(?:.* )?(?:timestamp|date|datetime)", _words(name)))


def axis_named(name: str) -> str:
    """x, y or z for names such as `X (m)`, `pos_y` and `easting`, and otherwise nothing."""
    stem = split_unit(name)[0]
    axes = [_AXES[word] for word in _words(stem).split() if word in _AXES]
    return axes[0] if len(axes) == 1 and not re.search(r"\d", stem) else ""


@cache
def naming(name: str) -> Naming:
    words = _words(name)
    if _SAVED_INDEX.fullmatch(name):
        return Naming.SAVED_INDEX
    if re.fullmatch(_PERSON_ID, words):
        return Naming.PERSON
    if names_time(name) or re.search(rf"(?:^| )(?:{_KIND}) (?:{_ID})$", words):
        return Naming.NOTHING
    if re.fullmatch(_OTHER_ID, words):
        return Naming.ID
    return Naming.NUMBER if re.fullmatch(_NUMBERED, words) else Naming.NOTHING


def name_key(name: str) -> str:
    """The same for `Body mass (g)`, `body_mass_g` and `BodyMassG`."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.()\[\]-]+", "", folded) or folded


def stem_key(name: str) -> str:
    """The `name_key`, whatever the unit."""
    return name_key(split_unit(name)[0])


def default_names(count: int) -> list[str]:
    return [f"column {position + 1}" for position in range(count)]


def unique_names(names: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def are_made_up(names: list[str]) -> bool:
    """As for a file without a header, or for an array."""
    return names == default_names(len(names)) or are_numbered(tuple(names))
