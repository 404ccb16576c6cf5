"""Small convex quadratic programmes, by a primal-dual interior-point method."""

import numpy as np


def minimise(
    quadratic: np.ndarray, linear: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The least ½ x·quadratic·x + linear·x with left·x <= right, and each row's multiplier."""
    point, slacks, multipliers = np.zeros(len(linear)), np.ones(len(right)), np.ones(len(right))
    ridge = 1e-10 * np.eye(len(linear))
    for _ in range(60):
        unbalanced = quadratic @ point + linear + left.T @ multipliers
        violated = left @ point + slacks - right
        gap = slacks @ multipliers / len(right)
        if max(gap, abs(unbalanced).max(), abs(violated).max()) < 1e-8 or gap < 1e-12:
            break
        uncentred = 0.1 * gap - slacks * multipliers
        system = quadratic + (left.T * (multipliers / slacks)) @ left + ridge
        pull = unbalanced + left.T @ ((uncentred + multipliers * violated) / slacks)
        step = -np.linalg.solve(system, pull)
        slack_step = -violated - left @ step
        multiplier_step = (uncentred - multipliers * slack_step) / slacks
        steepest_fall = -min((slack_step / slacks).min(), (multiplier_step / multipliers).min())
        length = 0.99 / max(steepest_fall, 0.99)
        point += length * step
        slacks += length * slack_step
        multipliers += length * multiplier_step
    return point, multipliers
