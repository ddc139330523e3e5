"""Text formats that declare their columns: Weka's ARFF, and Orange's three rows of header."""

import re
from typing import NamedTuple

from ..._tables.table import Declared
from ..._tables.wording import InputError

_ARFF = re.compile(r"(?:\s++|%.*+)*+@relation\s", re.IGNORECASE)
_QUOTED = r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|\w+)")
#: A quoted value, a comment or line of them, or a separator with its padding.
_ARFF_PIECE = re.compile(rf"(?m)({_QUOTED})|^[ \t]+|[ \t]*+(?:%.*|$)|([ \t]*,[ \t]*|[ \t]+)")
_ORANGE_TEXT = "d", "discrete", "s", "string", "text"
_ORANGE_TYPES = *_ORANGE_TEXT, "c", "continuous", "t", "time"
_ORANGE_ROLE = re.compile(r"class|meta|ignore|weight|[cmiw]|\S+=.*")


class Declaration(NamedTuple):
    names: list[str]
    declared: Declared
    rows: str  #: delimited text, in which each row is still on its line
    separator: str


def _unquoted(text: str) -> str:
    return re.sub(r"""\\(['"\\%])""", r"\1", text[1:-1]) if text[0] in "'\"" else text


def _as_csv(piece: re.Match[str]) -> str:
    if piece[1]:
        return '"' + _unquoted(piece[1]).replace('"', '""') + '"'
    return "," if piece[2] else ""


def _arff(name: str, text: str) -> Declaration:
    start = re.search(r"(?im)^[ \t]*@data\b.*", text)
    attributes = _ATTRIBUTE.findall(text, 0, start.start()) if start else []
    if not (start and attributes):
        raise InputError(f"{name} starts as ARFF, but lacks @attribute or @data. Save it again.")
    rows = text[start.end() :]
    if re.search(r"(?m)^[ \t]*\{", rows) or any(kind.lower() == "relational" for _, kind in attributes):
        raise InputError(f"{name} is sparse or relational ARFF, which is not read. Save it as CSV.")
    texts = frozenset(at for at, (_, kind) in enumerate(attributes) if kind.lower() in ("{", "string"))
    rows = "\n" * text.count("\n", 0, start.end()) + _ARFF_PIECE.sub(_as_csv, rows)
    return Declaration([_unquoted(title) for title, _ in attributes], Declared(texts=texts), rows, ",")


def _orange(text: str) -> Declaration | None:
    if not (head := re.match(r"([^\t\n]*+\t.*+)\n(.*+)\n(.*+)\n", text)):
        return None
    names, types, roles = ([cell.strip() for cell in line.split("\t")] for line in head.groups())
    words = [role.split() for role in roles]
    # In place of a type there may be a list of the values.
    typed = len(types) == len(names) and all(kind in (*_ORANGE_TYPES, "") or " " in kind for kind in types)
    has_roles = all(_ORANGE_ROLE.fullmatch(word) for role in words for word in role[:1])
    could_be_data = len(roles) == len(names) and all(len(role) == 1 for role in roles)
    if not (typed and has_roles and set(types) & set(_ORANGE_TYPES)) or could_be_data:
        return None
    labels = [at for at, role in enumerate(words[: len(names)]) if {"class", "c"} & set(role)]
    unused = {at for at, role in enumerate(words) if {"meta", "ignore", "weight", *"miw"} & set(role)}
    texts = frozenset(at for at, kind in enumerate(types) if kind in _ORANGE_TEXT or " " in kind)
    declared = Declared(labels[0] if labels else None, texts, frozenset(unused | set(labels)))
    return Declaration(names, declared, "\n\n\n" + text[head.end() :], "\t")


def declaration_in(name: str, text: str) -> Declaration | None:
    return _arff(name, text) if _ARFF.match(text) else _orange(text)
