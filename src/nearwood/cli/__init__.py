"""The `nearwood` command."""

import gc
import os
import signal
import sys

from .._extras import require


def main() -> int:
    try:
        require(
            "cli",
            "the nearwood command",
            "chardet",
            "pyarrow",
            "python_calamine",
            "rich",
            "typer",
            "xlsxwriter",
        )
    except ImportError as error:
        print(error, file=sys.stderr)
        return 1
    from .running import run

    for name in ("SIGTERM", "SIGHUP"):  # unwind, so that unfinished outputs are removed
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # the imports make many objects and no garbage
    status = run(sys.argv[1:])
    gc.freeze()  # nor need they be searched on the way out
    if status:  # Python would try the failed output again as it exits, and print a second error
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
