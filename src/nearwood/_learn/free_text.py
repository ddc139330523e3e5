"""Free text as features: its main topics, and what a linear model of its terms says of the label.

All products are sparse or by einsum, since BLAS rounds by its number of threads.
"""

import numpy as np
from scipy.sparse import csr_array

from .._tables.roles import KnownLabels
from .._tables.spelling import Categories
from .features import TermEncoding
from .folds import RowGroups, Split, encoding_splits
from .space.principal_axes import principal_axes
from .targets import Targets
from .terms import HASHES, count_terms, rarities_in, tf_idf

_MOST_TERMS, _MOST_OUTPUTS, _TOPICS, _TOPIC_ROUNDS = 50_000, 100, 16, 4
_CLASS_PENALTY, _NUMBER_PENALTY, _STEPS, _PRIOR_USE = 0.5, 2.0, 30, 0.3
_MOST_TESTED, _BEYOND_CHANCE = 20_000, 2.5  # rows, and standard errors


def _topics(rows: csr_array) -> np.ndarray:
    """The principal axes of the rows, as (terms, topics), by subspace iteration."""
    axes = np.random.default_rng(0).standard_normal((rows.shape[1], _TOPICS), np.float32)
    for _ in range(_TOPIC_ROUNDS):
        variances, turn = principal_axes(scores := rows @ axes)
        turn /= np.sqrt(np.where(variances > 1e-6 * variances[-1] + 1e-12, variances, np.inf))
        axes = rows.T @ np.einsum("rt,tu->ru", scores - scores.mean(axis=0), turn[:, ::-1])
    return axes / np.linalg.norm(axes, axis=0).clip(1e-20)


def _linear_model(rows: csr_array, targets: np.ndarray, are_classes: bool) -> np.ndarray:
    """Ridge regression by conjugate gradients. For classes, overshooting costs nothing, as in an SVM."""
    # Terms that go with the label by themselves are stretched, so that the penalty spares them.
    effects = np.linalg.norm(rows.T @ targets, axis=1) / (rows.sum(axis=0) + _PRIOR_USE)
    effects **= 1 if targets.shape[1] == 1 else 0.5  # among many classes, any rare term looks telling
    stretch = np.sqrt(effects / ((rows.power(2) @ effects).mean() or 1))
    rows, penalty = csr_array(rows * stretch), _CLASS_PENALTY if are_classes else _NUMBER_PENALTY
    found, direction, last_pull = np.zeros((3, rows.shape[1], targets.shape[1]), np.float32)
    misses, dot = targets, lambda first, second: np.einsum("to,to->o", first, second) + 1e-20  # by output
    for _ in range(_STEPS):
        is_costly = (misses * targets > 0) | (not are_classes)
        pull = rows.T @ (misses * is_costly) - penalty * found
        direction = pull + (dot(pull, pull - last_pull) / dot(last_pull, last_pull)).clip(0, 10) * direction
        moves, last_pull = rows @ direction, pull
        step = dot(pull, direction) / (dot(moves, moves * is_costly) + penalty * dot(direction, direction))
        found, misses = found + step * direction, misses - step * moves
    return found * stretch[:, None]


def _standardised(targets: Targets) -> np.ndarray:
    """Very many classes get a random code each, in place of a column."""
    if targets.class_count > _MOST_OUTPUTS:
        codes = np.random.default_rng(0).integers(2, size=(targets.class_count, _MOST_OUTPUTS))
        targets = Targets(codes[targets.values], 0)
    centred = (numbers := targets.as_numbers()) - numbers.mean(axis=0)
    return (centred / (centred.std() or 1)).astype(np.float32)


def encode_terms(rows: csr_array, targets: Targets, folds: list[Split]) -> tuple[np.ndarray, np.ndarray]:
    """The folds' mean coefficients, and each row's estimate by the fold that did not see its label."""
    numbers = _standardised(targets)
    mean, crossed = np.zeros((rows.shape[1], numbers.shape[1]), np.float32), np.zeros(numbers.shape)
    for train, test in folds:
        coefficients = _linear_model(rows[train], numbers[train], targets.class_count > 0)
        mean += coefficients / len(folds)
        crossed[test] = rows[test] @ coefficients
    return mean, crossed


def fit_terms(
    name: str, values: Categories, targets: Targets, folds: list[Split]
) -> tuple[TermEncoding, csr_array, np.ndarray]:
    """The encoding, and the rows' TF-IDF and cross-fitted estimates. A term of only one row is no use."""
    texts, codes = values.present
    uses = np.bincount((counts := count_terms(texts)[codes]).indices, minlength=HASHES)
    terms = np.argsort(-uses, kind="stable")[: np.clip(np.count_nonzero(uses > 1), 1, _MOST_TERMS)]
    rows = tf_idf(counts := counts[:, terms], rarities := rarities_in(counts))
    coefficients, crossed = encode_terms(rows, targets, folds)
    table = np.hstack([_topics(rows), coefficients]).astype(np.float16)
    return TermEncoding(name, terms, rarities, table, _TOPICS), rows, crossed


def tells_of_label(values: Categories, labels: KnownLabels) -> bool:
    """Whether texts foretell the labels of other texts, beyond chance."""
    firsts = np.unique(values.codes[labels.rows], return_index=True)[1]
    sample = np.random.default_rng(0).permutation(firsts)[:_MOST_TESTED]
    values = values._replace(codes=values.codes[labels.rows[sample]])
    targets = Targets(labels.values[sample if labels.class_count else sample[:, None]], labels.class_count)
    *_, crossed = fit_terms("", values, targets, encoding_splits(len(sample), RowGroups(), 0))
    agreement = ((crossed - crossed.mean(axis=0)) * _standardised(targets)).sum(axis=1)
    return bool(agreement.sum() > _BEYOND_CHANCE * np.linalg.norm(agreement))
