"""Checks options, and turns them into the options of a fit."""

from typing import Any

from .._learn.options import Options
from .._tables.wording import InputError, quoted, suggestion

CHOICES = {
    "metric": ["euclidean", "manhattan", "cosine", "chebyshev"],
    "scaling": ["zscore", "minmax", "none"],
    "weights": ["uniform", "distance"],
}
MAX_K = 10_000


def one_of(option: str, given: str, choices: list[str]) -> str:
    word = given.strip().lower().replace("-", "")
    if word not in choices:
        raise InputError(f"There is no --{option} {quoted(given)}. {suggestion(word, choices)}")
    return word


def _values_of_k(given: str) -> list[int] | str:
    if given.lower() in ("sqrt", "auto"):
        return given.lower()
    parts = [part.strip() for part in given.split(",")]
    if not all(part.isdecimal() and len(part) < 10 and 1 <= int(part) <= MAX_K for part in parts):
        raise InputError(f"--k takes a number from 1 to {MAX_K:,}, a list such as 3,5,7, or sqrt.")
    return sorted(set(map(int, parts)))


def learning_options(
    k: str | None, metric: str | None, scaling: str | None, weights: str | None, weigh: bool | None,
    balanced: bool, plain: bool, seed: int = 0,
) -> Options:  # fmt: skip
    parameters: dict[str, Any] = {"n_neighbors": _values_of_k(k or "auto"), "random_state": seed}
    for option, given in ("metric", metric), ("scaling", scaling), ("weights", weights):
        if given is not None:
            words = (one_of(option, word, CHOICES[option]) for word in given.split(","))
            parameters[option] = list(dict.fromkeys(words))
    if balanced:
        parameters["class_weight"] = "balanced"
    if weigh is None:  # column weights would rescale what the user has fixed
        weigh = len(parameters.get("scaling", CHOICES["scaling"])) > 1
    parameters["column_weights"] = "auto" if weigh else None
    return Options(**parameters, learn_space=False if plain else "auto")
