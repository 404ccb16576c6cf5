"""Result folders made without training, and a page read as a tree."""

import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import yaml

from fairshift import write_report
from fairshift.metrics.tally import Tally
from fairshift.storage import write_json
from tests.support.results import results_of

VOID = {"meta", "link", "br", "img"}


class Page(HTMLParser):
    """Refuses markup whose tags do not nest."""

    def __init__(self, folder):
        super().__init__()
        self.source, self._tree = write_report(folder).read_text("utf-8"), TreeBuilder()
        self.feed(self.source)
        self.root = self._tree.close()

    def handle_starttag(self, tag, attrs):
        self._tree.start(tag, dict(attrs))
        if tag in VOID:
            self._tree.end(tag)

    def handle_endtag(self, tag):
        assert self._tree.end(tag).tag == tag

    def handle_data(self, data):
        self._tree.data(data)

    def part(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def says(self, name=None):
        return words(self.part(name) if name else self.root.find(".//header"))

    def rows(self, name):
        return [[words(cell) for cell in row] for row in self.part(name).findall(".//tbody/tr")]

    def command(self, name):
        return next(iter(self.commands(name)), None)

    def commands(self, name=None):
        within = self.part(name) if name else self.root
        return ["".join(one.itertext()) for one in within.findall(".//pre[@class='command']")]

    def chart(self, title):
        figures = self.root.iter("figure")
        return next(one for one in figures if words(one.find("figcaption")).startswith(title))


def words(element):
    return " ".join("".join(element.itertext()).split())


def tips(chart):
    return [title.text for title in chart.findall(".//path/title")]


def tally(*groups):
    """Each group is (negative rows, of which selected, positive rows, of which selected)."""
    counts = np.array([[n - fp, fp, p - tp, tp] for n, fp, p, tp in groups]).ravel()
    places = np.repeat(np.arange(counts.size), counts)
    decisions = places % 2 == 1
    return Tally.of(np.where(decisions, 0.8, 0.2), decisions, places // 2, (len(groups),))


UNFAIR = tally((300, 30, 100, 50), (200, 40, 200, 160))
FAIR = tally((100, 20, 100, 80), (100, 20, 100, 80))


def run_folder(sites, groups=("f", "m"), *, history=(), stored=None, **evidence):
    """`stored` replaces keys of its metrics.json."""
    folder = Path("run")
    write_json(folder / "metrics.json", results_of(sites, groups, **evidence) | (stored or {}))
    settings = {"data": ["people.csv"], "label": "hired", "sensitive": ["sex"]}
    (folder / "config.yaml").write_text(yaml.safe_dump(settings))
    (folder / "history.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in history))
    return folder
