"""Checks options, and turns them into the parameters of a fit."""

from typing import Any, NamedTuple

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


class Settings(NamedTuple):
    k: str | int | None
    metric: str | None
    scaling: str | None
    plain: bool
    weights: str | None = None
    weigh: bool | None = None
    balanced: bool = False
    seed: int = 0

    def parameters(self) -> dict[str, Any]:
        found: dict[str, Any] = {"n_neighbors": _values_of_k(str(self.k or "auto"))}
        for option, choices in CHOICES.items():
            if (given := getattr(self, option)) is not None:
                found[option] = [*dict.fromkeys(one_of(option, word, choices) for word in given.split(","))]
        # Column weights would rescale what the user has fixed.
        weigh = len(found.get("scaling", CHOICES["scaling"])) > 1 if self.weigh is None else self.weigh
        found["column_weights"] = "auto" if weigh else None
        found["class_weight"] = "balanced" if self.balanced else None
        return found | {"learn_space": False if self.plain else "auto", "random_state": self.seed}
