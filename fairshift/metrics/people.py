"""Sums over people who have several rows, for intervals that count people and not rows.

A rate's variance is the cluster-robust one (Liang and Zeger, 1986): that of each person's summed
errors. So it is wide if a person's rows agree, and as narrow as ever if they are independent.
"""

from typing import Literal

import numpy as np

from fairshift.criteria import ratio

PERSON_SUMS = 13
PRODUCTS = slice(8)
WITH_LABEL, IN_GROUP, SCORE_SQUARES, SCORE_PRODUCTS, ROW_SQUARES = range(8, PERSON_SUMS)

Mean = Literal["selected", "correct", "positive", "precision", "people", "scores"]
"""What is averaged over the rows. `people` is anything in which a person's rows all agree."""

_OUTCOMES = {"selected": [0, 1, 0, 1], "correct": [1, 0, 0, 1], "positive": [0, 0, 1, 1]}
"""Which of the four outcomes count towards a share. An outcome is 2 · label + decision."""
_BY_LABEL = np.array([[1, 1, 0, 0], [0, 0, 1, 1]])


def person_sums(
    subjects: np.ndarray,
    scores: np.ndarray,
    decisions: np.ndarray,
    cells: np.ndarray,
    groups: int,
    weights: np.ndarray | None,
) -> np.ndarray:
    """As (group, label, sum). Someone with rows in several groups is a person in each.

    The sums are of the products of a person's weights in the cell's two outcomes with those in
    all four; the people in the cell; the same, with each person in one cell of their group; the
    square of a person's summed scores, and its product with their weight; and the squared scores.
    """
    weights = np.ones(len(cells)) if weights is None else weights
    person, owners = _people(subjects, cells, groups)
    places, size = 2 * person + cells % 2, 2 * len(owners)
    outcomes = np.bincount(2 * places + decisions, weights, 2 * size).reshape(-1, 4).T
    summed = np.bincount(places, weights * scores, size).reshape(-1, 2).T
    sums = np.zeros((groups, 2, PERSON_SUMS))
    for label, (own, score) in enumerate(zip(np.split(outcomes, 2), summed, strict=True)):
        for at, (decision, other) in enumerate(np.ndindex(2, 4)):
            sums[:, label, at] = np.bincount(owners, own[decision] * outcomes[other], groups)
        sums[:, label, SCORE_SQUARES] = np.bincount(owners, score**2, groups)
        sums[:, label, SCORE_PRODUCTS] = np.bincount(owners, score * own.sum(0), groups)
    sums[..., WITH_LABEL], sums[..., IN_GROUP] = headcounts(subjects, cells, groups)
    sums[..., ROW_SQUARES] = np.bincount(cells, weights * scores**2, 2 * groups).reshape(-1, 2)
    return sums


def headcounts(subjects: np.ndarray, cells: np.ndarray, groups: int) -> np.ndarray:
    """Twice by (group, label): the people with such a row; and each once, by their lowest label."""
    person, owners = _people(subjects, cells, groups)
    negative, positive = np.bincount(2 * person + cells % 2, None, 2 * len(owners)).reshape(-1, 2).T
    kinds = [negative > 0, positive > 0, negative > 0, negative == 0]
    counts = np.array([np.bincount(owners[kind], None, groups) for kind in kinds], float)
    return counts.reshape(2, 2, groups).swapaxes(1, 2)


def worth_of_share(
    sums: np.ndarray, outcomes: np.ndarray, mean: Mean, *, pooled: bool
) -> np.ndarray:
    """The effective rows for each unit of weight, by label or with both `pooled`.

    `sums` are by (..., label, sum), and `outcomes` the weights by (..., label, decision).
    """
    wholes = np.ones((1, 4)) if pooled else _BY_LABEL
    if mean == "precision":
        wholes, mean = wholes * _OUTCOMES["selected"], "positive"
    people = sums[..., IN_GROUP].sum(-1, keepdims=True) if pooled else sums[..., WITH_LABEL]
    masses, squares = _flat(outcomes) @ wholes.T, _covariances(sums, wholes, wholes)
    if mean == "people":
        found = ratio(masses, squares)
    else:
        shares, errors = _errors(outcomes, wholes, mean)
        # One imagined person, whose rows all agree, keeps a few people from looking independent.
        imagined = ratio(0.25, people)
        variances = _covariances(sums, errors, errors) + imagined * squares
        found = ratio(masses * (shares * (1 - shares) + imagined), variances)
    return found[..., 0] if pooled else found


def worth_of_scores(sums: np.ndarray, masses: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The same for the mean score, from the weights and the summed scores by (..., label)."""
    mean, squares = ratio(scores, masses), _covariances(sums, _BY_LABEL, _BY_LABEL)
    of_rows = ratio(sums[..., ROW_SQUARES], masses) - mean**2
    of_people = sums[..., SCORE_SQUARES] - 2 * mean * sums[..., SCORE_PRODUCTS] + mean**2 * squares
    imagined = ratio(1, sums[..., WITH_LABEL])
    inflated = np.where(of_rows > 1e-12 * mean**2, ratio(of_people.clip(0), of_rows), squares)
    return ratio(masses * (1 + imagined), inflated + imagined * squares)


def correlations(sums: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Between the errors of the true and the false positive rate, which share their people."""
    errors = _errors(outcomes, _BY_LABEL, "selected")[1]
    between = _covariances(sums, errors, errors[..., ::-1, :])[..., 0]
    scale = np.sqrt(_covariances(sums, errors, errors).clip(0).prod(-1))
    return np.nan_to_num(ratio(between, scale)).clip(-1, 1)


def _people(subjects: np.ndarray, cells: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's person, and each person's group."""
    people, person = np.unique(subjects * groups + cells // 2, return_inverse=True)
    return person, people % groups


def _errors(outcomes: np.ndarray, wholes: np.ndarray, mean: str) -> tuple[np.ndarray, np.ndarray]:
    """Each share, and how far a row of each outcome lies from it."""
    parts = wholes * _OUTCOMES[mean]
    shares = ratio(_flat(outcomes) @ parts.T, _flat(outcomes) @ wholes.T)
    return shares, parts - shares[..., None] * wholes


def _covariances(sums: np.ndarray, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Σ over people of the product of two totals, each with a value for a row of each outcome."""
    products = sums[..., PRODUCTS].reshape(*sums.shape[:-2], 4, 4)
    return np.asarray(((one @ products) * other).sum(-1))


def _flat(outcomes: np.ndarray) -> np.ndarray:
    return outcomes.reshape(*outcomes.shape[:-2], 4)
