"""The `nearwood` command."""

import gc
import os
import signal
import sys

from .._extras import require

_PACKAGES = "chardet", "click", "pyarrow", "python_calamine", "rich", "xlsxwriter"


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_arrow_without_pandas() -> None:
    """Arrow imports pandas, if it can, when it makes its first array. A small job is 1.3x faster without."""
    import pyarrow

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)


def main() -> int:
    try:
        require("cli", "the nearwood command", *_PACKAGES)
    except ImportError as error:
        print(error, file=sys.stderr)
        return 1
    from .running import run

    for name in ("SIGTERM", "SIGHUP"):  # unwind, so that unfinished outputs are removed
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # the imports make many objects and no garbage
    if len(sys.argv) > 2 and {"-h", "--help"}.isdisjoint(sys.argv):
        _start_arrow_without_pandas()
    status = run(sys.argv[1:])
    gc.freeze()  # nor need they be searched on the way out
    if status:  # Python would try the failed output again as it exits, and print a second error
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
