"""How labels, groups and inputs are understood."""

import numpy as np
import pandas as pd
import pytest

from fairshift import InputError
from fairshift.sites.splits import Part
from tests.support.reading import sites_of, understand
from tests.support.tables import applicants

pytestmark = pytest.mark.sweep
ROWS = applicants(240).drop(columns="city")


def having(**columns):
    """Each column's values repeat down the rows."""
    return ROWS.assign(**{name: (values * 240)[:240] for name, values in columns.items()})


def cohort_of(rows, **settings):
    return sites_of(rows, **settings)[0].source.cohort


@pytest.mark.parametrize(
    ("values", "positive", "expected"),
    [
        (["Yes", "yes ", "NO"], [], [1, 1, 0]),
        ([True, False], [], [1, 0]),
        (["1.0", "0", "1"], [], [1, 0, 1]),
        (["<=50K", ">50K"], ">50k", [0, 1]),
        (["yes", "no"], "no", [0, 1]),
        (["yes", "no"], True, [1, 0]),
        ([0, 1, 2, 3], [1, 2, "3.0"], [0, 1, 1, 1]),
    ],
)
def test_labels_become_two_classes(values, positive, expected):
    labels = cohort_of(having(hired=values), positive=positive).labels
    assert labels[: len(values)].tolist() == expected


@pytest.mark.parametrize(
    ("values", "positive", "message"),
    [
        (["<=50K", ">50K"], [], r"--positive\. Found: '<=50K' \(120\), '>50K' \(120\)"),
        ([1, 2], [], "Say which value"),
        (["yes", "no"], "ja", "No value of 'hired' matches --positive ja"),
        (["no", "no", "yes", "maybe"], "yes", r"'no' \(120\), 'yes' \(60\), 'maybe' \(60\)"),
        ([""], "yes", "in each, 'hired' is blank"),
    ],
)
def test_unclear_labels_are_refused_with_the_values_found(values, positive, message):
    with pytest.raises(InputError, match=message):
        cohort_of(having(hired=values), positive=positive)


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["no", "late", "yes"], {"negative": ["No", "late"]}, [0, 0, 1]),
        (["no", "late", "yes"], {"positive": [], "negative": False}, [0, 1, 1]),
        ([0, 1, 2], {"positive": [], "negative": 0}, [0, 1, 1]),
        ([0, 9.9, 10, 20], {"positive": [], "label": "hired:10"}, [0, 0, 1, 1]),
        ([0, 9.9, 10, 20], {"positive": "under-10", "label": "hired:10"}, [1, 1, 0, 0]),
        (["1.1", "1.10"], {"positive": "1.10"}, [0, 1]),
    ],
)
def test_negative_values_or_a_cut_point_make_two_classes_of_many(values, settings, expected):
    assert cohort_of(having(hired=values), **settings).labels[: len(values)].tolist() == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"negative": "no"}, "neither --positive nor --negative"),
        ({"negative": "no", "positive": []}, r"neither --positive nor --negative.*'\?'"),
        ({"negative": "nein"}, "matches --negative nein"),
        ({"negative": ["no", "?", "yes"]}, "both --positive and --negative"),
        ({"label": "hired:1"}, "Cut points need numbers"),
    ],
)
def test_a_label_value_without_a_class_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        cohort_of(having(hired=["no", "?", "yes"]), **settings)


def test_a_third_label_value_can_be_left_out():
    read = understand(having(hired=["no", "yes", "maybe"]), missing="hired=maybe")
    assert read.warnings == ["80 rows were left out: 'hired' is blank."]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": None}, "--label"),
        ({"sensitive": "Hired"}, "cannot be both"),
        ({"sensitive": "degree:1,2"}, "Cut points need numbers"),
        ({"drop": "skil"}, "Did you mean 'skill'"),
        ({"missing": "yeers=0"}, "no column 'yeers'"),
        ({"drop": ["skill", "years", "degree"]}, "No column is left"),
    ],
)
def test_a_mistaken_role_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        understand(ROWS, **settings)


def test_a_blank_group_is_left_out_and_counted():
    read = understand(having(sex=["a", "a", "b", None]))
    assert (read.groups, len(read.rows.cells)) == (["a", "b"], 180)
    assert read.warnings == ["60 rows were left out: 'sex' is blank."]


def test_a_weight_is_no_input_and_rows_without_one_are_counted():
    rows = having(w=["1,5", "2", "0", "?"])
    read = understand(rows, weight="W")
    assert read.encoding.names == ["skill", "years", "degree"]
    assert read.warnings == [
        "60 rows were left out: the weight 'w' is blank.",
        "60 rows were left out: the weight 'w' is 0.",
    ]
    assert cohort_of(rows, weight="w").weights.tolist() == [1.5, 2] * 60
    assert cohort_of(rows).weights is None
    assert understand(having(w=["1,5", "3", "0", "?"]), weight="w").fingerprint != read.fingerprint


@pytest.mark.parametrize(
    ("values", "weight", "message"),
    [
        ([1, -9], "w", r"'w' is negative in 120 of its rows.*--missing w=VALUE.*'-9'"),
        (["1", "heavy"], "w", "'w' should hold numbers.*heavy"),
        ([1, np.inf], "w", "'w' should hold numbers.*inf"),
        ([0], "w", "No row is left: in each, the weight 'w' is 0"),
        ([1], "Sex", "has another role"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(values, weight, message):
    with pytest.raises(InputError, match=message):
        understand(having(w=values), weight=weight)


def test_a_cut_point_opens_the_upper_band_and_attributes_intersect():
    rows = having(age=[24.9, 25, 59, 60, "?"], sex=["f"])
    cohort = cohort_of(rows, sensitive=["sex", "age:60,25"])
    names = cohort.group.spellings[cohort.group.codes[:4]]
    assert list(names) == ["f & under-25", "f & 25-60", "f & 25-60", "f & 60-up"]
    assert cohort.left_out == {"'age' is blank": 48}


def test_roles_are_not_inputs_and_the_attribute_is_one_only_if_asked():
    rows, roles = applicants().assign(person=range(600)), {"site": "city", "subject": "person"}
    assert understand(rows, **roles).encoding.names == ["skill", "years", "degree"]
    assert understand(rows, **roles, use_sensitive=True).encoding.names[-1] == "sex"


def test_none_and_na_stay_categories_among_words():
    read = understand(having(degree=["None", "NA", "master", ""], sex=["NA", "EU", "None"]))
    assert read.encoding.categorical[0].categories == ["", "master", "na", "none"]
    assert read.groups == ["EU", "NA", "None"]


def test_a_question_mark_among_numbers_is_a_blank_and_not_a_zero():
    read = understand(having(years=["-1", "0", "1", "?"]), drop=["skill", "degree"])
    assert read.columns["years"].startswith("number")
    features = read.rows.features
    blank = features.codes[:, 0] == 1
    assert (len(blank), blank.sum()) == (240, 60)
    assert not features.values[blank].any()


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([0.1], "constant"),
        (["same"], "constant"),
        ([None], "constant"),
        (list(range(1000, 1240)), "an identifier"),
        ([f"P-{at * 37}" for at in range(240)], "mostly rare values"),
        ([f"Called on day {at}, no answer" for at in range(240)], "mostly rare values"),
        *(
            ([pd.Timestamp(2024, month, 5).strftime(form) for month in (1, 2, 3)], "dates")
            for form in ("%F", "%FT%TZ", "%d.%m.%Y", "%m/%d/%y %R", "%d-%b-%y", "%a, %d %b %Y")
        ),
        (["05JAN2024", "January 5th, 2024"], "dates"),
        (["5. März 2024", "5 de enero de 2024"], "dates"),
        (["2024年1月5日", "2024-Feb-05"], "dates"),
        (list(pd.date_range("2024-01-01", periods=3)), "dates"),
    ],
)
def test_a_column_with_nothing_to_learn_is_left_out_and_the_user_is_told(values, reason):
    read = understand(having(extra=values))
    assert read.encoding.names == ["skill", "years", "degree"]
    assert read.warnings[0].startswith(f"Column 'extra' was left out: {reason}")
    assert np.isfinite(read.rows.features.values).all()


def test_scattered_whole_numbers_are_an_identifier_only_under_such_a_name():
    scattered = [at**2 for at in range(240)]
    columns = understand(having(patientID=scattered, paid=scattered)).columns
    assert (columns["patientID"], columns["paid"][:6]) == ("left out: an identifier", "number")


def test_numbers_are_codes_if_the_user_says_so():
    read = understand(having(job=[10.0, 20.0, 30.0]), categorical="JOB")
    assert read.encoding.categorical[1].categories == ["10", "20", "30"]


def test_the_encoding_from_sums_is_that_of_the_pooled_training_rows():
    rows = applicants().assign(years=lambda rows: rows["years"] + 1e9)
    sites = sites_of(rows, site="city")
    pooled = rows.iloc[np.concatenate([s.rows[s.parts(0) == Part.TRAIN] for s in sites])]
    encoding = understand(rows, site="city", bins=0).encoding
    for number in encoding.numeric:
        expected = pooled[number.name].mean(), pooled[number.name].std(ddof=0)
        assert (number.mean, number.spread) == pytest.approx(expected, rel=1e-7)
    shares = pooled["degree"].value_counts(normalize=True).sort_index()
    assert encoding.categorical[0].shares == pytest.approx([*shares, 0])


def test_sites_share_one_encoding_whatever_only_one_of_them_has():
    other = having(degree=["doctor", "none"], skill=[None, 1, 2]).iloc[:, ::-1]
    read = understand({"a": ROWS, "b": other.rename(columns=str.upper)})
    assert read.encoding.categorical[0].categories == ["college", "doctor", "master", "none"]
    assert [number.blank_share is None for number in read.encoding.numeric] == [False, True]


def test_a_category_that_few_people_have_is_not_named():
    rows = ROWS.assign(person=range(240))
    rows.loc[:4, "degree"] = "Ada Example"
    rows.loc[5:39, ["degree", "person"]] = ["Bo Example", 5]
    for seed in range(3):
        (degree,) = understand(rows, subject="person", seed=seed).encoding.categorical
        assert degree.categories == ["college", "master", "none"]
    assert (
        "ada example" in understand(rows, min_category_count=1).encoding.categorical[0].categories
    )


@pytest.mark.parametrize("hold_out", [[], "b"])
@pytest.mark.parametrize(
    ("other", "message"),
    [
        (ROWS.drop(columns="years"), "Site 'b' has no column 'years'"),
        (having(years=["few", "many"]), "numbers at some sites and text at b"),
        (having(hired=["yes", "refused"]), "more than one value besides the positive"),
    ],
)
def test_sites_that_disagree_are_refused(other, message, hold_out):
    with pytest.raises(InputError, match=message):
        understand({"a": ROWS, "b": other}, hold_out=hold_out)


@pytest.mark.parametrize(("factor", "warned"), [(0, True), (1000, True), (3, False)])
def test_another_unit_or_a_zero_for_a_blank_at_one_site_is_pointed_out(factor, warned):
    warnings = understand({"a": ROWS, "b": ROWS.assign(years=ROWS["years"] * factor)}).warnings
    assert [warning[:16] for warning in warnings] == ["'years' averages"] * warned


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"degree": "Abitur"}, "'degree' has no value in common at a (college, master, none)"),
        ({"years": np.nan}, "'years' is blank in every training row at b."),
    ],
)
def test_a_column_that_one_site_keeps_differently_is_pointed_out(change, warning):
    (found,) = understand({"a": ROWS, "b": ROWS.assign(**change)}).warnings
    assert found.startswith(warning)


def test_measurements_that_would_be_lost_among_words_are_pointed_out():
    crp = np.where(np.arange(len(ROWS)) % 5 < 3, "<5", (ROWS["skill"] + 9).astype(str))
    (found,) = understand(ROWS.assign(crp=crp)).warnings
    assert found.startswith("'crp' holds more words than numbers")


@pytest.mark.parametrize(
    ("name", "kept"), [("MRN", False), ("PatientNumber", False), ("caseid", False), ("paid", True)]
)
def test_distinct_whole_numbers_are_an_identifier_only_under_such_a_name(name, kept):
    columns = understand(ROWS.assign(**{name: 7 * np.arange(len(ROWS))})).columns
    assert columns[name].startswith("number") == kept


def test_letter_case_is_ignored_where_it_changes_a_names_length():
    roads = np.resize(["Straße", "Weg"], len(ROWS))
    one = ROWS.rename(columns={"years": "Größe"}).assign(road=roads)
    other = one.rename(columns=str.upper).assign(ROAD=one["road"].map(str.upper))
    columns = understand({"a": one, "b": other}).columns
    assert columns["Größe"].startswith("number")
    assert columns["road"] == "2 categories"


def test_the_fingerprint_follows_the_values_and_not_their_order():
    changed = ROWS.copy()
    changed.loc[7, "skill"] += 0.001
    same, shuffled, other = (understand(rows).fingerprint for rows in (ROWS, ROWS[::-1], changed))
    assert same == shuffled != other


@pytest.mark.parametrize(
    ("data", "message"),
    [(np.eye(2), "type numpy.ndarray"), ({}, "is empty"), ({"../a": ROWS}, "cannot name a site")],
)
def test_data_of_another_kind_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        understand(data)
