import pytest

from fairshift import InputError
from fairshift.datasets import adult, compas
from fairshift.datasets.presets import cache_folder


def test_adult_has_the_counts_that_uci_states():
    rows = adult.read()
    assert rows["income"].value_counts().to_dict() == {"<=50K": 37_155, ">50K": 11_687}
    assert (rows != "?").all(axis="columns").sum() == 45_222
    assert "fnlwgt" not in rows


@pytest.mark.skipif(not (cache_folder() / compas.FILE).exists(), reason="COMPAS is not fetched")
def test_compas_has_aif360s_rows_and_nothing_that_names_a_person_or_leaks_the_label():
    rows = compas.read()
    assert (len(rows), rows["two_year_recid"].sum()) == (6_167, 2_809)
    assert not {"id", "name", "first", "last", "dob", "c_case_number", "is_recid"} & set(rows)


@pytest.fixture
def offline(monkeypatch, tmp_path):
    def unreachable():
        raise OSError

    monkeypatch.setenv("FAIRSHIFT_DATA", str(tmp_path))
    monkeypatch.setattr(compas, "_from_publisher", unreachable)
    monkeypatch.setattr(compas, "_from_index", lambda: b"other bytes")
    return tmp_path / compas.FILE


def test_a_truncated_file_in_the_cache_is_named_with_the_remedy(cli, offline):
    offline.write_text("id,sex\n1,")
    result = cli("train", "compas", "--check")
    assert result.status == 2
    assert f"{offline} is damaged. Run `fairshift data fetch compas`" in result.err


def test_a_download_that_fails_or_differs_says_where_to_put_the_file(offline):
    with pytest.raises(InputError, match=f"save it as .*{compas.FILE}"):
        compas.read()
    assert not offline.exists()
