"""Small made-up collections of images."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROLES = {"image": "path", "label": "effusion", "sensitive": "sex", "subject": "patient"}


def scans(folder=Path("scans"), patients=60, seed=0):
    """Writes a manifest with two images a patient. An effusion brightens the lower rows."""
    random, count = np.random.default_rng(seed), 2 * patients
    people, ill = np.arange(count) // 2, random.integers(2, size=count)
    pixels = random.integers(60, size=(count, 16, 16))
    pixels[:, 10:] += 120 * ill[:, None, None]
    (folder / "images").mkdir(parents=True)
    paths = [f"images/{number}.png" for number in range(count)]
    for path, own in zip(paths, pixels, strict=True):
        Image.fromarray(own.astype(np.uint8)).save(folder / path)
    rows = {
        "path": paths,
        "patient": people,
        "sex": np.take(["F", "M"], people % 2),
        "age": 20 + people * 75 // patients,
        "effusion": ill,
    }
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"
