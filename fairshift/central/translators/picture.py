"""Evidence by which to judge the translators. report/translations.py draws it."""

from pathlib import Path

import numpy as np
from PIL import Image

from fairshift.central.translators.task import Translator
from fairshift.runs.folder import TRANSLATED_IMAGES, TRANSLATIONS
from fairshift.storage import replacing, write_json

IMAGES, TABLE_ROWS, SMALLEST_SET, MOST_POINTS = 8, 5000, 20, 200


def write_evidence(maps: list[Translator], folder: Path) -> None:
    """Of images, some from each domain, and under each its two translations."""
    task, count = maps[0].task, len(maps[0].task.cells)
    most = IMAGES if task.layout.image_size else TABLE_ROWS
    positions = np.linspace(0, count - 1, min(most, count)).astype(int)
    if not task.layout.image_size:
        write_json(folder / TRANSLATIONS, {"means": [_means(own, positions) for own in maps]})
        return
    strips = [task.rows(positions), *(own(positions).values for own in maps)]
    mosaic = np.block([list(strip[:, 0].cpu().numpy()) for strip in strips])
    with replacing(folder / TRANSLATED_IMAGES) as draft:
        Image.fromarray(((mosaic + 1) * 127.5).round().astype(np.uint8)).save(draft)
    domains = np.array([task.sources.domains, *(own.task.targets for own in maps)])[:, positions]
    write_json(folder / TRANSLATIONS, {"sites": np.take(task.sources.names, domains).tolist()})


def _means(translated: Translator, positions: np.ndarray) -> list[list[float]]:
    """An input's mean in a domain's cell, and in the rows sent there, before and after."""
    task = translated.task
    before = task.rows(positions).cpu().numpy()
    after = translated(positions).dense(sum(task.layout.categories)).values.cpu().numpy()
    homes = task.sources.domains[positions] * task.cell_count + task.cells[positions]
    targets = task.targets[positions] * task.cell_count + task.cells[positions]
    points = np.empty((0, 3))
    for place in np.unique(homes):
        sets = before[homes == place], before[targets == place], after[targets == place]
        if min(map(len, sets)) >= SMALLEST_SET:
            points = np.vstack([points, np.column_stack([rows.mean(0) for rows in sets])])
    farthest = np.argsort(-np.ptp(points, axis=1), kind="stable")[:MOST_POINTS]
    return points[farthest].round(4).tolist()
