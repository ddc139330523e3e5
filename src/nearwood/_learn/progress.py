"""Reports the share of a fit that is done."""

from collections.abc import Callable

Progress = Callable[[float], object]


def unreported(share: float) -> None:
    pass


def stage(progress: Progress, start: float, stop: float) -> Progress:
    return lambda share: progress(start + share * (stop - start))
