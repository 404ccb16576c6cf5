from tests.report.pages import FAIR, UNFAIR, Page, run_folder, tally, tips


def test_sites_stand_beside_the_total():
    rows = Page(run_folder({"a": UNFAIR, "b": FAIR})).rows("sites")
    assert [(row[0], row[1], row[4][:5]) for row in rows] == [
        ("All sites", "1,200", "0.200"),
        ("a", "800", "0.300"),
        ("b", "400", "0.000"),
    ]


def test_one_site_is_compared_with_nothing():
    page = Page(run_folder({"a": FAIR}))
    assert page.part("sites") is None
    assert page.part("shift") is None


def test_a_held_out_site_is_kept_apart_from_those_that_trained():
    page = Page(run_folder({"a": UNFAIR, "b": FAIR}, held_out=["a"]))
    assert "800 test rows from “a”, where it never trained" in page.says()
    names = [row[0] for row in page.rows("sites")]
    assert names == ["a held out", "Sites that trained, on their validation rows", "b"]


def test_of_many_sites_all_are_plotted_and_the_worst_that_can_be_judged_leads():
    sites = {f"fair-{at}": FAIR for at in range(100)}
    sites |= {"tiny": tally((2, 0, 2, 0), (2, 2, 2, 2)), "unfair": UNFAIR}
    page = Page(run_folder(sites))
    names = [row[0] for row in page.rows("sites")]
    assert names[:2] == ["All sites", "unfair"]
    assert "Listed are 30 of 102 sites" in page.says("sites")
    assert "come without intervals" in page.says("sites")
    assert len(tips(page.chart("Demographic parity gap at each site"))) == 102
    assert "102 sites are too many" in page.says("shift")


def test_a_site_with_one_group_says_why_it_has_no_gap():
    page = Page(run_folder({"a": FAIR, "b": tally((50, 5, 50, 40), (0, 0, 0, 0))}))
    assert page.rows("sites")[2][4] == "undefined"
    assert "Undefined at “b”: fewer than two groups have rows." in page.says("sites")
    assert ["m", *["undefined at fewer than two sites"] * 2] in page.rows("shift")


def test_the_shift_names_the_rows_whose_scores_moved():
    moved = tally((100, 20, 100, 80), (100, 20, 100, 10))
    noisy = tally((2, 2, 2, 0), (100, 20, 100, 80))
    rows = Page(run_folder({"a": FAIR, "b": moved, "c": noisy})).rows("shift")
    pairs = [row[:3] for row in rows if len(row) == 5]
    assert pairs[0] == ["a and b", "m, positive", "0.525"]
    assert pairs[-1] == ["a and c", "m, negative", "0.000"]
