"""Units, as cells and headers spell them. They are compared between tables, and never converted."""

import re
import unicodedata
from functools import cache, lru_cache

#: Each unit's usual sign, and its other spellings in lower case.
_SPELLINGS = {
    "kg": "kgs|kilos?|kilograms?",
    "g": "grams?",
    "mg": "milligrams?",
    "lb": "lbs|pounds?",
    "oz": "ounces?",
    "km": "kms|kilomet(?:er|re)s?",
    "m": "met(?:er|re)s?",
    "cm": "centimet(?:er|re)s?",
    "mm": "millimet(?:er|re)s?",
    "mi": "miles?",
    "ft": "foot|feet",
    "in": "inch|inches",
    "m2": r"m\^2?|sq ?m",
    "ft2": r"ft\^2?|sq ?ft",
    "l": "lit(?:er|re)s?",
    "ml": "millilit(?:er|re)s?",
    "gal": "gallons?",
    "ms": "milliseconds?",
    "s": "secs?|seconds?",
    "min": "mins|minutes?",
    "h": "hrs?|hours?",
    "days": "day",
    "weeks": "week",
    "months": "month",
    "years": "yrs?|year",
    "km/h": "kmh|kph",
    "mph": "mi/h",
    "°C": "°? ?c|deg ?c|celsius",
    "°F": "°? ?f|deg ?f|fahrenheit",
    "°": "deg|degrees?",
    "rad": "radians?",
    "%": "percent",
    "$": "usd|dollars?",
    "€": "eur|euros?",
    "£": "gbp",
}
UNIT_WORD = f"(?i:{'|'.join(_SPELLINGS.values())})"
_OTHERS = "[kmM]?(?:Wh?|V|J|Pa|Hz)|[kMGT]B|K|N|bar|psi|kcal|m/s|m?mol/[lL]|m?g/d?[lL]|[¥₹元]"
_BRACKETED = re.compile(r"(.*\S)\s*[(\[](?:in )?([^()\[\]]{1,15})[)\]]")
# Most units are also words, as in "price_min", so few count without brackets.
_SUFFIXED = re.compile(r"(.*\S)[\s_.-](kg|lbs?|mg|oz|km|cm|mm|ft|ml|mph|kmh|usd|eur|gbp)", re.IGNORECASE)


@cache
def unit_named(spelling: str) -> str:
    """The same for `lb`, `Lbs` and `pounds`."""
    spelling = unicodedata.normalize("NFKC", spelling).strip()
    if re.fullmatch("M(?:Wh?|V|J|Pa|Hz|B)?|[NSEWK]", spelling):  # mega is not milli, nor south a second
        return spelling
    folded = spelling.lower()
    return next((unit for unit, others in _SPELLINGS.items() if re.fullmatch(others, folded)), folded)


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """`weight` and `kg` for `weight (kg)`. Other words in brackets are part of the name."""
    found = len(name) < 200 and (_BRACKETED.fullmatch(name) or _SUFFIXED.fullmatch(name))
    if found and (unit_named(found[2]) in _SPELLINGS or re.fullmatch(_OTHERS, found[2])):
        return found[1], unit_named(found[2])
    return name, ""
