"""The types of a kernel's arguments as text, and how a call finds the variant that takes them.

Near()                          an empty NamedTuple
Count(i8[1])                    one that holds a 1-D array of int64
n                               a number
{Flat()|Periodic(f8[1])}        in a variant: either of these, chosen at run time
{f8[1]|None}                    an array that may be absent
*                               any other object
"""

import numpy as np


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.kind}{value.itemsize}[{value.ndim}]"
    if isinstance(value, tuple):
        return f"{type(value).__name__}({','.join(map(describe, value))})"
    return "n" if isinstance(value, int | float | np.number | np.bool_) else "None" if value is None else "*"


def choices_in(signature: str, description: str) -> bytes | None:
    """Which alternative the described arguments take at each choice, or None if they do not fit."""
    at, chosen = 0, []
    for place, piece in enumerate(signature.replace("}", "{").split("{")):
        options = piece.split("|")
        for which, option in enumerate(options):
            if description.startswith(option, at):
                at += len(option)
                chosen += [which] * (place % 2)
                break
        else:
            return None
    return bytes(chosen) if at == len(description) else None
