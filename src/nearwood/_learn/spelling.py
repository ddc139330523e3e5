"""Which texts are one category. A model saves the rule, so that every table is read as its own was."""

import re
import unicodedata
from typing import Any, NamedTuple

BLANKS = frozenset({"", "na", "n/a", "n.a", "nan", "null", "<na>", "?", "\\n", "#n/a"})
_WHOLE_WITH_POINT = re.compile(r"-?\d{1,15}(?:\.0{1,2}|\.0{4,}|(?:\.\d+)?e[+-]\d\d?)")


def category_key(cell: str, case_counts: bool = False) -> str:
    """The same for spellings of one category, and empty for no value."""
    text = " ".join(unicodedata.normalize("NFKC", cell).replace("\0", "").split())
    folded = text.casefold().removesuffix(".")
    if folded in BLANKS:
        return ""
    if _WHOLE_WITH_POINT.fullmatch(folded):
        return f"{float(folded):.15g}"
    return text if case_counts and len(folded) <= 2 and folded not in ("no", "ok") else folded


class Spelling(NamedTuple):
    case_counts: bool = True  #: in codes of one or two letters
    codes: tuple[str, ...] = ()  #: cells such as NA that are values here
    synonyms: tuple[tuple[str, str], ...] = ()  #: pairs of keys, such as y and yes
    exact: bool = False  #: every text is its own key, as in a data frame

    def key(self, text: str) -> str:
        key = text if self.exact or text in self.codes else category_key(text, self.case_counts)
        return next((full for short, full in self.synonyms if short == key), key)

    @classmethod
    def from_saved(cls, saved: list[Any]) -> "Spelling":
        case_counts, codes, synonyms, exact = saved
        pairs = tuple((str(short), str(full)) for short, full in synonyms)
        return cls(bool(case_counts), tuple(map(str, codes)), pairs, bool(exact))


EXACT = Spelling(exact=True)
