"""Whether the sites compile their local step."""

import numpy as np
import torch

from fairshift.packing import Arrays
from fairshift.plan import Plan
from fairshift.queries.training import OBSTACLES
from fairshift.runs.setup import Setup

WORTH_COMPILING = 50_000_000
"""Rows, over all of the local steps. Uncompiled, WFDS takes about 100 s of one core for them."""
WARNINGS = {
    "compiler": "The local step runs uncompiled, and more slowly: compiling needs a C++ compiler "
    "and Python's headers. Install them, or set compile=false.",
    "method": "The local step runs uncompiled, and more slowly: PyTorch cannot compile this "
    "method's loss as one graph. Set compile=false to skip the attempt.",
}


def chooses_to_compile(plan: Plan, setup: Setup, *, deployed: bool) -> bool:
    """Compiling changes the last bits, so neither a clock nor the cache's state has a say."""
    settings = plan.settings
    if settings.compile != "auto" or not plan.can_compile:
        return settings.compile is True and plan.can_compile
    if deployed or (settings.device != "cpu" and torch.cuda.is_available()):
        return False
    sites = (len(setup.sites) - len(setup.held_out)) * settings.fraction * setup.fits
    steps = plan.repeats * settings.rounds * settings.local_steps
    return sites * settings.batch_size * steps >= WORTH_COMPILING


def heed_obstacles(setup: Setup, updates: list[Arrays]) -> None:
    """If one site cannot compile, none does from then on, also after the run is resumed."""
    met = sum(update["obstacles"].reshape(-1, len(OBSTACLES)).sum(0) for update in updates)
    obstacles = [OBSTACLES[at] for at in np.flatnonzero(met)]
    if obstacles and setup.compiled:
        setup.compiled = False
        setup.reading.warnings.append(WARNINGS[obstacles[0]])
