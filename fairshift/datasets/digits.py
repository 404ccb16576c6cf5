"""scikit-learn's handwritten digits as image files, with a made-up sensitive attribute.

Alpaydin and Kaynak, 1998, UCI Machine Learning Repository. CC BY 4.0.
"""

import numpy as np
import pandas as pd
from PIL import Image

from fairshift import seeds
from fairshift.datasets.presets import cache_folder
from fairshift.storage import replacing

SIZE = 32
BRIGHTNESS = {"bold": 255, "faint": 140}
FAINT_SHARES = 0.7, 0.3
"""Of the digits below five, and of the others. So ink is a shortcut to the label."""


def read() -> pd.DataFrame:
    from sklearn.datasets import load_digits  # Slow to load.

    digits = load_digits()
    labels = (digits.target >= 5).astype(int)
    faint = seeds.stream(0, "ink").random(len(labels)) < np.take(FAINT_SHARES, labels)
    inks = np.where(faint, "faint", "bold")
    folder = cache_folder().absolute() / "digits"
    paths = [folder / f"{number:04}.png" for number in range(len(labels))]
    for path, pixels, ink in zip(paths, digits.images, inks, strict=True):
        if not path.exists():
            image = Image.fromarray((pixels / 16 * BRIGHTNESS[ink]).astype(np.uint8))
            with replacing(path) as draft:
                image.resize((SIZE, SIZE), Image.Resampling.BILINEAR).save(draft)
    return pd.DataFrame({"path": list(map(str, paths)), "five_or_more": labels, "ink": inks})
