"""A file as users save it gives what the clean file gives, or a message that names the cause."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift import InputError
from fairshift.pipeline.auditing.findings import measure
from fairshift.runs.file_settings import AuditSettings
from tests.support.reading import understand
from tests.support.tables import QUICK, ROLES, applicants

CLEAN = applicants(120).assign(
    city=lambda rows: rows["city"].replace("Tromso", "Tromsø"),
    pay=np.random.default_rng(0).lognormal(9, 2, 120).round(2),
    risk=np.linspace(0.01, 0.96, 120).round(2),
)
TEXT = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)


def written(rows=CLEAN, **form):
    return rows.to_csv(index=False, lineterminator="\n", **form)


def respelled(column, spelling):
    return CLEAN.assign(**{column: CLEAN[column].map(spelling)})


def workbook(path, rows=CLEAN):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Exported in March"]}).to_excel(book, sheet_name="Notes")
        rows.to_excel(book, sheet_name="Rows", index=False, startrow=3, startcol=1)
        book.sheets["Rows"]["A1"] = "Applicants, 2024"


TO_GERMAN = str.maketrans(",.", ".,")
FORMS = {
    "semicolons.csv": written(sep=";"),
    "tabs.tsv": written(sep="\t"),
    "bars.txt": written(sep="|"),
    "separator-line.csv": "sep=;\n" + written(sep=";"),
    "byte-order-mark.csv": "\ufeff" + written(quoting=csv.QUOTE_ALL),
    "windows.CSV": TEXT.replace("\n", "\r\n"),
    "old-mac.csv": TEXT.replace("\n", "\r"),
    "cp1252.csv": (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16.txt": (written(sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "packed.csv.gz": gzip.compress(TEXT.encode()),
    "decimal-commas.csv": written(sep=";", decimal=","),
    "quoted-decimal-commas.csv": written(decimal=","),
    "dollars.csv": written(respelled("pay", "${:,.2f}".format)),
    "euros.csv": written(
        respelled("pay", lambda pay: f"{pay:,.2f} €".translate(TO_GERMAN)), sep=";", decimal=","
    ),
    "percentages.csv": written(respelled("risk", "{:.0%}".format)),
    "title.csv": "Applicants, by sex\nExported;March\n\n" + TEXT,
    "padded-title.csv": "Applicants,,,,,,,\n,,,,,,,\n" + TEXT,
    "empty-rows.csv": TEXT.replace("\n", "\n\n,,,,,,,\n  \n", 3) + "\n\n",
    "closing-separators.csv": TEXT.replace("\n", ",\n"),
    "closing-separators-in-rows.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "joined.csv": written(CLEAN[:50]) + written(CLEAN[50:]),
    "spaces.csv": TEXT.replace(",", " , ").replace("yes", "yes\u00a0\u200b"),
    "capitals.csv": TEXT.upper(),
    "mixed-case.csv": TEXT.replace("yes", "Yes ", 9).replace(",f,", ",F,", 9),
    "other-order.csv": written(CLEAN.iloc[:, ::-1]),
    "stored.parquet": CLEAN.to_parquet,
    "typed.parquet": CLEAN.convert_dtypes()
    .astype({"sex": "category"})
    .set_index("city")
    .to_parquet,
    "workbook.xlsx": workbook,
}


def results(path, run, **form):
    """What training, predicting and auditing make of a file."""
    read = understand(path, **form)
    audited = measure(path, AuditSettings(**ROLES, score="risk", **form))["test"]
    return (
        read.fingerprint,
        read.warnings,
        read.rows.features.values.tolist(),
        read.rows.features.codes.tolist(),
        run.predict(path, **form)["score"].tolist(),
        json.dumps(audited).lower(),
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "rows.csv"
    path.write_text(TEXT, "utf-8")
    run = fairshift.train(path, **ROLES | QUICK, clients=1, out=path.parent / "run")
    assert len(run.metrics["data"]["columns"]) == 6
    assert not any("left out" in how for how in run.metrics["data"]["columns"].values())
    return run, results(path, run)


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMS)
def test_every_command_reads_it_as_the_clean_file(name, clean):
    run, expected = clean
    content, form = FORMS[name] if isinstance(FORMS[name], tuple) else (FORMS[name], {})
    # The file names the site, and the site seeds the split.
    path = Path("rows." + name.partition(".")[2])
    if callable(content):
        content(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert results(path, run, **form) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TEXT.encode("cp1252"), "not utf-8 text.*--encoding"),
        ("a.csv", TEXT.encode("utf-16"), "not utf-8 text.*utf-16"),
        ("a.csv", TEXT.encode("utf-16-le"), "not utf-8 text.*utf-16"),
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "a header and no rows"),
        ("a.csv", BODY, "no column 'hired', nor 'sex'. It needs a header row"),
        ("a.csv", TEXT.replace("hired", "hire"), "Did you mean 'hire'"),
        ("a.csv", TEXT.replace("years", "Skill"), "two different columns called 'Skill'"),
        ("a.csv", TEXT + "Source: the payroll\n", "Line 122 .* is 1, not 8"),
        ("a.csv", TEXT + "1,5,2,none,f,Oslo,no,3,0.5\n", "Line 122 .* is 9, not 8"),
        ("a.csv", TEXT + "1,5,2,none,f,Oslo,no,3,\n", "Line 122 .* is 9, not 8"),
        ("a.csv", f'{HEADER}\n"{BODY}', "Line 2 .* has a quote"),
        ("a.csv", TEXT + "x" * 200_000, "Line 122 .* a value of over 131,072 characters. Short"),
        ("a.csv", f'{HEADER}\n"{BODY * 40}', "Line 2 .* If its quote should end sooner"),
        ("a.csv", TEXT + "#DIV/0!,2,none,f,Oslo,no,3,0.5\n", "--missing skill=VALUE.*#DIV/0!"),
        ("a.csv", TEXT + "inf,2,none,f,Oslo,no,3,0.5\n", "'skill' should hold numbers.*inf"),
        ("a.csv", TEXT + "\u0663,2,none,f,Oslo,no,3,0.5\n", "'skill' should hold numbers"),
        ("a.csv.gz", gzip.compress(TEXT.encode())[:500], "is damaged"),
        ("a.parquet", TEXT, "is not what its ending says"),
        ("a.xlsx", TEXT, "is not what its ending says"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(name, content, message):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=message):
        understand(name)


def test_two_sheets_that_fit_need_a_choice():
    with pd.ExcelWriter("a.xlsx") as book:
        CLEAN[:50].to_excel(book, sheet_name="2023", index=False)
        CLEAN[50:].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match=r"--sheet\. Found: 2023, 2024"):
        understand("a.xlsx")
    with pytest.raises(InputError, match="no sheet '2025'"):
        understand("a.xlsx", sheet=2025)
    assert len(understand("a.xlsx", sheet=2024).rows.cells) == 70


def test_a_row_of_totals_is_left_out_and_counted():
    Path("a.csv").write_text(TEXT + "Total,1400,,,,,9999999,\n", "utf-8")
    read = understand("a.csv")
    assert (len(read.rows.cells), read.warnings) == (120, ["1 row was left out: 'hired' is blank."])


def test_rows_between_two_ditto_marks_do_not_vanish_unsaid(caplog):
    notes = CLEAN.assign(note="fine")
    notes.loc[5, "note"] = "two, short\nlines"
    Path("a.csv").write_text(written(notes), "utf-8")
    assert len(understand("a.csv").rows.cells) == 120
    assert not caplog.text
    Path("a.csv").write_text(written(notes).replace("fine", '"', 2), "utf-8")
    understand("a.csv")
    assert "Lines 2 to 3 of a.csv were read as one row" in caplog.text
