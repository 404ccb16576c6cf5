"""The server's steps. Each takes the sites' mean change for the direction of descent."""

import numpy as np

from fairshift.packing import Arrays
from fairshift.settings import Settings, cosine

OWN = "optimizer/"
"""State under this prefix reaches `advance` alone, so no other step can trip over it or drop it."""
ADAM_RATE, DECAYS, EPSILON = 0.1, (0.5, 0.95), 1e-7
SHRUNK_RATE = 0.3
"""The shrunk model's parameters are in spreads of their prior, and have further to go."""


def average(
    state: Arrays, settings: Settings, weights: Arrays, change: Arrays
) -> tuple[Arrays, Arrays]:
    rate = settings.server_learning_rate or 1
    return state, {name: weights[name] + rate * change[name] for name in weights}


def adam(
    state: Arrays, settings: Settings, weights: Arrays, change: Arrays
) -> tuple[Arrays, Arrays]:
    """FedAdam (Reddi et al., 2021), with Adam's correction of bias, and its rate on a cosine."""
    steps = int(state.get(f"{OWN}steps", 0)) + 1
    state, stepped = state | {f"{OWN}steps": np.array(steps)}, {}
    rate = settings.server_learning_rate or (SHRUNK_RATE if settings.shrunk else ADAM_RATE)
    rate *= cosine(steps, settings.rounds)
    for name in weights:
        moments = []
        for power, decay in enumerate(DECAYS, 1):
            key = f"{OWN}{power}/{name}"
            state[key] = decay * state.get(key, 0) + (1 - decay) * change[name] ** power
            moments.append(state[key] / (1 - decay**steps))
        stepped[name] = weights[name] + rate * moments[0] / (np.sqrt(moments[1]) + EPSILON)
    return state, stepped


OPTIMIZERS = {"average": average, "adam": adam}
