"""Tables whose selection rates are known."""

import numpy as np
import pandas as pd


def by_rates(**groups):
    """Each group is its rows, and the share of them whose score is over a half."""
    parts = []
    for name, (rows, rate) in groups.items():
        selected = round(rows * rate)
        scores = np.r_[np.linspace(0.01, 0.49, rows - selected), np.linspace(0.51, 0.99, selected)]
        parts.append(pd.DataFrame({"group": name, "score": scores}))
    return pd.concat(parts, ignore_index=True)
