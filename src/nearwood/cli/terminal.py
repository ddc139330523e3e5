"""Notes and progress. They go to standard error, so that results can be piped."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from .._tables.wording import InputError, printable


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was for."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: {cause}. Nothing was written; try another folder.") from None


def announce_compiling() -> None:
    """Say so, once, when a kernel is not in the cache."""
    from .._runtime.library import compile_listeners

    message = "Compiling for this machine. This takes some seconds, and later runs skip it."
    tell_once = cache(partial(note, message))
    compile_listeners[:] = [lambda _kernel: tell_once()]


@contextmanager
def progress(
    description: str, total: int | None = None, wanted: bool = True
) -> Iterator[Callable[[float], None]]:
    """A bar that shows only on a terminal, and goes when the work is done. Yields `show(done)`."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    parts = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*parts, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(description), total=total)
        yield lambda done: bar.update(task, completed=done)
