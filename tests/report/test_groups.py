import pytest

from fairshift.report.names import GroupNames
from tests.report.pages import FAIR, UNFAIR, Page, run_folder, tally, words


@pytest.mark.parametrize(
    ("sensitive", "groups", "first"),
    [
        (["SEX", "AGEP:40"], ["2 & under-40", "1 & 40-up"], "SEX 2 & AGEP under-40"),
        (["sex", "age:25,60"], ["Female & 25-60"], "Female & age 25-60"),
        (["race"], ["Other", "1", "2.0"], "race Other"),
        (["smoker"], ["yes", "no"], "smoker yes"),
        (["sex"], ["Female", "Male"], "Female"),
        (["team", "grade"], ['"R & D" & 3'], '"R & D" & grade 3'),
        (["SEX", "AGEP:40"], ["(rare groups)", "1 & 40-up"], "(rare groups)"),
    ],
)
def test_a_code_is_shown_with_its_column(sensitive, groups, first):
    assert GroupNames(sensitive, groups)(groups[0]) == first


def test_codes_are_named_in_every_part_of_the_page():
    site = tally((300, 30, 100, 50), (200, 40, 200, 160), (5, 1, 5, 4))
    page = Page(run_folder({"1": site, "2": site}, ["1", "2", "3"]))
    assert page.says("verdict").startswith("“sex 2” gets “yes” more often than “sex 1”")
    assert "30 rows: sex 3." in page.says("warnings")
    for part in ("groups", "impact", "shift", "calibration"):
        assert "sex 1" in {name.text for name in page.part(part).iter("bdi")}
    assert [row[0] for row in page.rows("sites")] == ["All sites", "1", "2"]


def test_each_groups_impact_ratio_stands_against_a_reference_line():
    page = Page(run_folder({"a": UNFAIR}))
    rows = [(name, value[:7]) for name, value in page.rows("impact")]
    assert rows[:2] == [("Lowest over highest", "0.400 ("), ("f", "0.400 (")]
    assert rows[2][0] == "m reference"
    lines = page.part("impact").findall(".//*[@class='limit']")
    assert {line.get("x1") for line in lines} == {"80.0%"}
    assert "a reference, not a legal verdict" in page.says("impact")
    assert "Impact ratio 0.40095%: 0.3" in page.says()


def test_a_thin_cell_is_flagged_whatever_the_criterion():
    page = Page(run_folder({"a": tally((500, 50, 12, 9), (400, 40, 100, 80))}, criterion="dp"))
    assert "f few rows" in words(page.chart("True positive rate"))
    assert "few rows" not in words(page.chart("False positive rate"))
    flagged = [name.partition(" few rows")[0] for name, _ in page.rows("metrics") if "few" in name]
    assert "Equal opportunity gap" in flagged
    assert "Demographic parity gap" not in flagged


def test_the_opening_gives_the_plain_guess_and_the_least_fair_site_that_can_be_judged():
    tiny = tally((3, 0, 3, 0), (3, 3, 3, 3))
    said = Page(run_folder({"a": FAIR, "b": UNFAIR, "c": tiny})).says()
    assert f"the commoner outcome, is right on {706 / 1212:.1%}" in said
    assert "The least fair site of those large enough to judge is “b”, with a gap of 0.300" in said
    assert "Most often selected: “m”" in said


def test_the_darkest_pair_of_the_shift_heads_its_list():
    sites = {f"s{at}": tally((100, 20, 100, 80), (100, 20, 100, 80 - 5 * at)) for at in range(5)}
    sites["tiny"] = tally((2, 2, 2, 0), (2, 2, 2, 0))
    page = Page(run_folder(sites))
    cells = page.part("shift").findall(".//td[@style]")
    darkest = max(cells, key=lambda cell: int(cell.get("style").split("/ ")[1].rstrip("%)")))
    first = next(row for row in page.rows("shift") if row[0].startswith("s0 and"))
    assert (first[0], first[2]) == ("s0 and s4", darkest.text)
    assert max(float(cell.text.rstrip("*")) for cell in cells) > float(darkest.text)
