"""A picture by which to judge the translators."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from fairshift.central.translators.translated import Translated
from fairshift.storage import replacing

TITLES = "within a label", "within a label and group"
IMAGES = 8
TABLE_ROWS = 5000
SMALLEST_SET = 20


def draw(maps: list[Translated], path: Path) -> None:
    figure = _images(maps) if maps[0].task.layout.image_size else _means(maps)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=110)


def _spread_over_rows(translated: Translated, most: int) -> np.ndarray:
    count = len(translated.rows)
    return np.linspace(0, count - 1, min(most, count)).astype(int)


def _images(maps: list[Translated]) -> Figure:
    """Some training images from each domain, and under each its two translations."""
    positions, sources = _spread_over_rows(maps[0], IMAGES), maps[0].task.sources
    strips = [("real", maps[0].task.rows(positions), sources.domains, "")] + [
        (title, own(positions).values, own.task.targets, "to ")
        for title, own in zip(TITLES, maps, strict=True)
    ]
    figure = Figure((1.2 * len(positions) + 0.5, 4.4), layout="constrained")
    grid = figure.subplots(3, len(positions), squeeze=False)
    for line, (title, images, domains, prefix) in zip(grid, strips, strict=True):
        line[0].set_ylabel(title.replace(" and", "\nand"), size=9)
        for axes, image, domain in zip(line, images, domains[positions], strict=True):
            axes.imshow(image[0].cpu().numpy(), cmap="gray", vmin=-1, vmax=1)
            axes.set_title(prefix + sources.names[domain], size=9, parse_math=False)
            axes.set(xticks=[], yticks=[])
    return figure


def _means(maps: list[Translated]) -> Figure:
    """A point for each input of each cell of each domain. A good map puts it on the diagonal."""
    figure = Figure((9, 4.4), layout="constrained")
    for axes, title, own in zip(figure.subplots(1, 2), TITLES, maps, strict=True):
        task, positions = own.task, _spread_over_rows(own, TABLE_ROWS)
        before = task.rows(positions).cpu().numpy()
        after = own(positions).dense(sum(task.layout.categories)).values.cpu().numpy()
        homes, targets = (
            domains[positions] * task.cell_count + task.cells[positions]
            for domains in (task.sources.domains, task.targets)
        )
        places = [
            place
            for place in np.unique(homes)
            if min(np.sum(homes == place), np.sum(targets == place)) >= SMALLEST_SET
        ]
        wanted = np.ravel([before[homes == place].mean(0) for place in places])
        for label, rows, colour in (("before", before, "0.65"), ("translated", after, "C0")):
            sent = np.ravel([rows[targets == place].mean(0) for place in places])
            axes.scatter(wanted, sent, s=14, color=colour, label=label, linewidths=0)
        axes.axline((0, 0), slope=1, color="black", linewidth=0.6)
        axes.set(title=f"Matched {title}", xlabel="An input's mean in the target's cell")
        axes.set_ylabel("Its mean in the rows sent there")
        axes.legend(frameon=False)
    return figure
