"""The docs site's own configuration and hooks, on a small made-up manual."""

import re
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort

CHECKOUT = Path(__file__).parents[1]
FILES = {
    "README.md": "# Home\n\n## `--each-site` and ε\n\n[a](docs/a.md#a) [licence](LICENSE)",
    "docs/a.md": "# A\n\n[home](../README.md#--each-site-and-ε) [table](../results/table.md)",
    "results/table.md": "# Table\n\n[back](../docs/a.md) [rows](rows.csv)",
    "results/rows.csv": "a,b",
    "LICENSE": "Free",
}

pytestmark = pytest.mark.slow


def built(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    folders = {"docs_dir": str(Path("docs").absolute()), "site_dir": str(Path("site").absolute())}
    build(load_config(str(CHECKOUT / "mkdocs.yml"), nav=["index.md", "a.md"], **folders))
    return {page: page.read_text(encoding="utf-8") for page in Path("site").rglob("*.html")}


def test_the_readme_is_the_home_page_and_links_out_of_the_docs_lead_somewhere():
    pages = built(FILES)
    assert 'id="--each-site-and-ε"' in pages[Path("site/index.html")]
    reached = set()
    for page, html in pages.items():
        for link in re.findall(
            r'<a href="([^"#]+)[^"]*">(?:a|licence|home|table|back|rows)<', html
        ):
            assert (page.parent / link).is_file()
            reached.add(Path(link).name)
    assert reached == {"a.html", "LICENSE.txt", "index.html", "table.html", "rows.csv.txt"}
    assert not re.findall(r'<(?:link|script|img)[^>]*="(?:https?:)?//', "".join(pages.values()))


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("README.md", "[gone](docs/gone.md)"),
        ("README.md", "[gone](docs/a.md#gone)"),
        ("docs/a.md", "[gone](../README.md#gone)"),
        ("docs/a.md", "[gone](../results/gone.csv)"),
        ("docs/unlisted.md", "# Not in the navigation"),
    ],
)
def test_a_broken_link_or_an_unlisted_page_fails_the_build(page, text):
    with pytest.raises(Abort, match="1 warnings"):
        built(FILES | {page: f"{FILES.get(page, '')}\n\n{text}"})
