"""What every picture shares: formats, fonts, users' text that stays text, and a file written whole."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..._runtime.files import replacing
from ..._tables.wording import InputError, printable
from ..terminal import naming_failures, note

_FORMATS = ".png", ".svg", ".pdf"
# Matplotlib's own font has no Chinese, Japanese or Korean, but takes missing letters from the next one.
_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "Arial Unicode MS",
)
_TEXT_STAYS_TEXT = {"text.parse_math": False, "text.usetex": False, "svg.fonttype": "none"}


def check_can_draw(path: Path | None) -> None:
    if path and path.suffix.lower() not in _FORMATS:
        raise InputError(f"The format of {path} is unknown. End it in .png, .svg or .pdf.")
    if path and find_spec("matplotlib") is None:
        raise InputError("--plot needs Matplotlib. Install it with: pip install matplotlib")


def short(text: str, most: int = 22) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


@contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    """Yields a figure, and then saves it and says so."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = [font for font in _FONTS if font in get_font_names()]
    style: Any = _TEXT_STAYS_TEXT | {"font.family": fonts}
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield (figure := Figure(inches, layout="constrained"))
        with naming_failures(path), replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=130)
    if path.suffix.lower() != ".svg" and any("Glyph" in str(warning.message) for warning in caught):
        note("No installed font has all the letters in the picture. An .svg leaves them to the viewer.")
    note(f"Drew {path}")
