"""What a method's server steps take, made from bare counts."""

import numpy as np

from fairshift.encoding.inputs import Encoding
from fairshift.metrics.tally import Tally
from fairshift.settings import Settings
from fairshift.strategies.federation import Federation, Feedback


def federation_of(counts, **settings):
    sites, groups = ([str(at) for at in range(size)] for size in counts.shape[:2])
    return Federation(Settings(**settings), sites, groups, counts, Encoding(), 1)


def tally_of(rows, selected):
    return Tally(sums=np.stack([rows, selected, 0 * rows, 0 * rows], -1).astype(float))


def feedback_of(by_site):
    total = by_site.total()
    known = {"training_tallies": total, "site_tallies": by_site}
    return Feedback(Tally(sums=0 * total.sums), np.arange(len(by_site.sums)), known.get)
