"""Small made-up collections of images."""

from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy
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


def tiny_backbone(folder=Path("weights"), seed=0):
    """Made-up weights of a ResNet with one block a stage, which gives 4 × 8 features."""
    random, weights = np.random.default_rng(seed), {}
    shapes = {"conv1": (4, 3, 7, 7)}
    for stage, (narrow, wide) in enumerate([(4, 4), (4, 6), (6, 8)], 1):
        shapes[f"layer{stage}.0.conv1"] = wide, narrow, 3, 3
        shapes[f"layer{stage}.0.conv2"] = wide, wide, 3, 3
        shapes[f"layer{stage}.0.downsample.0"] = wide, narrow, 1, 1
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        norm = name.replace("conv", "bn").replace("sample.0", "sample.1")
        for part, value in {"weight": 1, "bias": 0.5, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = np.full(shape[0], float(value))
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return str(folder)
