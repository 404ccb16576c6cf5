from pathlib import Path
from xml.etree import ElementTree

from fairshift import write_report
from fairshift.storage import write_json
from tests.report.pages import Page, tips, words

SVG = "{http://www.w3.org/2000/svg}"


def point(label, x, y, spread=None, near_constant=False):
    spreads = {"x_spread": spread, "y_spread": spread}
    return {"label": label, "x": x, "y": y, "near_constant": near_constant} | spreads


def curve(title, series):
    listed = [
        {"name": name, "pooled_rows": name == "erm", "points": points}
        for name, points in series.items()
    ]
    return {"title": title, "x": "EO gap", "y": "Accuracy", "series": listed}


SWEEP = [point("0", 0.3, 0.7, 0.01), point("0.5", 0.1, 0.65, 0.02), point("1", 0, 0.5, 0, True)]
BY_SEX = curve("By sex", {"wfds": SWEEP, "erm": [point("", 0.11, 0.68)]})


def study_folder(curves, **changes):
    table = {"title": "Means", "columns": ["Method", "Gap"], "keys": 1, "notes": ["One seed."]}
    summary = {
        "kind": "study",
        "title": "Weights",
        "description": "",
        "definition": {"seeds": [0, 1]},
        "runs": 8,
        "failed": [],
        "tables": [table | {"rows": [["<script>", "0.1"], ["=1+1", "0.2"]]}],
        "curves": curves,
        "warnings": [],
        "fingerprints": ["0123abcd"],
        "versions": {"fairshift": "0.1.0"},
    }
    write_json(Path("study/summary.json"), summary | changes)
    return Path("study")


def test_a_near_constant_model_is_never_called_the_fairest():
    page = Page(study_folder([BY_SEX]))
    assert page.says("verdict").startswith("The fairest result is wfds at 0.5")
    assert page.rows("verdict") == [
        ["wfds at 0.5", "0.100 ± 0.020", "0.650 ± 0.020"],
        ["wfds at 0", "0.300 ± 0.010", "0.700 ± 0.010"],
    ]
    assert "The two fairest differ by less than repeated runs do" in page.says("verdict")
    chart = page.chart("By sex")
    assert tips(chart.find(".//path[@fill='#fff']/..")) == [
        "wfds, 0, EO gap 0.3, Accuracy 0.7",
        "wfds, 0.5, EO gap 0.1, Accuracy 0.65",
        "wfds, 1, EO gap 0, Accuracy 0.5",
    ]
    assert words(chart.find("ul")) == "wfds erm (pooled rows) hollow: near-constant model"


def test_a_dashed_line_is_explained_only_where_one_is_drawn():
    assert "dashed" not in Page(study_folder([BY_SEX])).says("curves")
    page = Page(study_folder([curve("Pooled", {"erm": SWEEP})]))
    assert "A dashed line is" in page.says("curves")
    assert page.chart("Pooled").find(".//polyline").get("stroke-dasharray")


def test_tables_notes_and_what_repeats_the_study_are_shown_as_text():
    page = Page(study_folder([]))
    assert page.rows("results") == [["<script>", "0.1"], ["=1+1", "0.2"]]
    assert "One seed." in page.says("results")
    assert all(text in page.says("repeat") for text in ("0123abcd", "fairshift 0.1.0", "seeds:"))


def test_a_study_whose_runs_all_failed_lists_them_by_error():
    failed = [{"run": f"seed {seed}", "error": "It diverged."} for seed in (0, 1)]
    page = Page(study_folder([curve("Empty", {"wfds": []})], runs=0, failed=failed, tables=[]))
    assert "0 runs finished, and 2 failed" in page.says()
    assert page.rows("failed") == [["seed 0, seed 1", "It diverged."]]


def test_each_curve_is_a_file_with_its_own_background_and_legend():
    names = ["a & <b>", "bell\x07", "女性"]
    folder = study_folder([BY_SEX, curve("Names", dict.fromkeys(names, SWEEP))])
    write_report(folder)
    drawing = ElementTree.parse(folder / "curves/02.svg").getroot()
    assert drawing.find(f"{SVG}rect").get("fill") == "#fff"
    texts = {text.text for text in drawing.iter(f"{SVG}text")}
    assert {"Names", "a & <b>", "bell\ufffd", "女性", "near-constant model"} <= texts


def test_ten_series_differ_in_look_and_keep_it_between_charts():
    series = {f"method {at}": SWEEP[:1] for at in range(10)}
    page = Page(study_folder([curve("All", series), curve("Last", {"method 9": SWEEP[:1]})]))

    def looks(title):
        marks = page.chart(title).findall(".//path[title]")
        return [(mark.get("d"), mark.get("fill")) for mark in marks]

    assert len(set(looks("All"))) == 10
    assert looks("Last") == looks("All")[-1:]


def test_curves_of_an_earlier_study_go_and_other_files_stay():
    write_report(folder := study_folder([BY_SEX, BY_SEX]))
    (folder / "curves/mine.svg").touch()
    write_report(study_folder([BY_SEX]))
    assert sorted(path.name for path in (folder / "curves").iterdir()) == ["01.svg", "mine.svg"]
