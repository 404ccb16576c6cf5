import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import fairshift
from tests.report.pages import FAIR, UNFAIR, Page, run_folder, tally, tips, words
from tests.support.tables import QUICK, ROLES

pytestmark = pytest.mark.sweep
NAMES = ["<script>alert(1)</script>", '"><img src=x>', "=1+1", "$x$", "{{ 1 }}", "女性", "نساء"]


def test_a_trained_run_has_a_report_that_the_command_writes_again(table, cli):
    settings = {"method": "thresholds", "budget": "dp=0.1", "folds": 2, "site": "city"}
    run = fairshift.train(table, out="run", **QUICK, **ROLES, **settings)
    first = Path("run/report.html").read_bytes()
    Path("run/report.html").unlink()
    assert cli("report", "run").out.strip() == f"Wrote {Path('run/report.html')}"
    assert Path("run/report.html").read_bytes() == first

    page, test = Page("run"), run.metrics["test"]
    assert f"{test['accuracy']:.1%} of 600 rows, in 2-fold cross-validation" in page.says()
    low, high = test["groups"]["f"]["intervals"]["true_positive_rate"]
    assert f"({low:.3f} to {high:.3f})" in words(page.chart("True positive rate"))
    assert len(tips(page.chart("Outcomes"))) == sum(map(len, run.metrics["calibration"].values()))
    assert "a threshold for each group" in page.says("groups")
    assert "no metric here was measured on that very model" in page.says("groups")
    assert run.metrics["data"]["fingerprint"] in page.says("repeat")
    assert yaml.safe_load(page.root.find(".//pre[@class='long']").text) == run.settings
    links = {link.get("href") for link in page.root.iter("a")}
    assert links == {f"#{section.get('id')}" for section in page.root.iter("section")}


@pytest.mark.parametrize("names", [NAMES[:2], NAMES], ids=["panels", "table"])
def test_names_stay_text_and_nothing_is_fetched(names):
    site = tally(*[(40, 10 + at, 20, 15) for at in range(len(names))])
    page = Page(run_folder(dict.fromkeys(NAMES, site), names))
    for part, expected in {"groups": names, "calibration": names, "sites": NAMES}.items():
        assert set(expected) <= {name.text for name in page.part(part).iter("bdi")}
    assert not {"script", "img"} & {element.tag for element in page.root.iter()}
    assert not any(text in page.source for text in ("://", "url(", "@import"))


def test_many_groups_share_one_table():
    site = tally(*[(100, 10, 100, 50 + at) for at in range(7)])
    rows = Page(run_folder({"a": site}, "abcdefg")).rows("groups")
    assert [(row[0], row[3][:5]) for row in rows[::6]] == [("a", "0.500"), ("g", "0.560")]


def test_a_bar_stands_where_its_rate_lies_on_the_scale():
    panel = Page(run_folder({"a": UNFAIR})).chart("Selection rate")
    assert panel.findall(".//*[@class='scale']/span")[-1].text == "0.6"
    assert [dot.get("cx") for dot in panel.iter("circle")] == ["33.3%", "83.3%"]


def test_a_copy_of_the_package_without_templates_reports_without_torch(tmp_path):
    folder, package = run_folder({"a": FAIR}), Path(fairshift.__file__).parent
    shutil.copytree(package, "fairshift", ignore=shutil.ignore_patterns("templates", "*.gz"))
    script = (
        f"import sys; sys.path.append({str(package.parent)!r}); import fairshift;"
        "fairshift.write_report('run'); print(fairshift.__file__, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == f"{tmp_path / 'fairshift/__init__.py'} False"
    assert "80.0%" in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metrics.json", None, "--resume"),
        ("metrics.json", '{"format": 1, "ki', "Cannot read"),
        ("metrics.json", '{"format": 99}', "Upgrade fairshift"),
        ("metrics.json", '{"format": 1, "kind": "run"}', "has no 'test'"),
        ("config.yaml", None, "Cannot read"),
        ("history.jsonl", '{"round": 1, "lo', "Line 1 of"),
    ],
)
def test_a_damaged_folder_is_refused_with_the_cause(cli, name, content, message):
    path = run_folder({"a": FAIR}) / name
    path.write_text(content) if content else path.unlink()
    result = cli("report", "run")
    assert (result.status, message in result.err) == (2, True)
    assert not Path("run/report.html").exists()


@pytest.mark.parametrize(("folder", "cause"), [(".", "holds neither"), ("no", "is not a folder")])
def test_a_folder_without_results_is_refused(cli, folder, cause):
    result = cli("report", folder)
    assert (result.status, cause in result.err) == (2, True)
