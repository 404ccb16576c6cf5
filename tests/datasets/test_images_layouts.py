"""`fairshift data manifest`, on made-up rows in each collection's published layout."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

NIH = """\
Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position,\
OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y]
1_0.png,Cardiomegaly|Pleural_Thickening,0,1,58,M,PA,2682,2749,0.143,0.143
1_1.png,No Finding,1,1,414,M,AP,2894,2729,0.143,0.143
2_0.png,Effusion,0,2,1,F,PA,2500,2048,0.168,0.168
3_0.png,Edema,0,3,40,F,PA,2500,2048,0.168,0.168
"""
CHEXPERT = """\
Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Enlarged Cardiomediastinum,Cardiomegaly,\
Lung Opacity,Lung Lesion,Edema,Consolidation,Pneumonia,Atelectasis,Pneumothorax,Pleural Effusion,\
Pleural Other,Fracture,Support Devices
CheXpert-v1.0-small/train/patient00001/study1/view1_frontal.jpg,Female,68,Frontal,AP,,,1.0,,,-1.0,\
,,,,0.0,,,
CheXpert-v1.0-small/train/patient00001/study1/view2_lateral.jpg,Female,68,Lateral,,,,1.0,,,-1.0,\
,,,,0.0,,,
CheXpert-v1.0-small/train/patient00002/study1/view1_frontal.jpg,Unknown,41,Frontal,PA,1.0,,,,,,\
,,,,,,,
"""
MIMIC = {
    "cxr/mimic-cxr-2.0.0-metadata.csv.gz": """\
dicom_id,subject_id,study_id,PerformedProcedureStepDescription,ViewPosition,StudyDate
a-1,10000001,501,CHEST (PA AND LAT),PA,21830506
a-2,10000001,501,CHEST (PA AND LAT),LATERAL,21830506
b-1,11000002,502,CHEST (PORTABLE AP),AP,21500101
c-1,12000003,503,CHEST (PORTABLE AP),AP,21600101
""",
    "cxr/mimic-cxr-2.0.0-chexpert.csv.gz": """\
subject_id,study_id,Atelectasis,Cardiomegaly,Consolidation,Edema,Enlarged Cardiomediastinum,\
Fracture,Lung Lesion,Lung Opacity,No Finding,Pleural Effusion,Pleural Other,Pneumonia,\
Pneumothorax,Support Devices
11000002,502,,0.0,,-1.0,,,,,,,,,,
10000001,501,,1.0,,,,,,,,,,,,
""",
    "hosp/patients.csv.gz": """\
subject_id,gender,anchor_age,anchor_year,anchor_year_group,dod
11000002.0,M,70.0,2150,2008 - 2010,
10000001,F,52,2180,2014 - 2016,
""",
    "hosp/admissions.csv.gz": """\
subject_id,hadm_id,ethnicity
10000001,1,ASIAN
10000001,2,ASIAN
11000002,3,WHITE
11000002,4,OTHER
""",
}
MIMIC_IMAGES = [
    "cxr/files/p10/p10000001/s501/a-1.jpg",
    "cxr/files/p11/p11000002/s502/b-1.jpg",
    "cxr/files/p12/p12000003/s503/c-1.jpg",
]
NIH_IMAGES = ["nih/images_001/images/1_0.png", "nih/images_002/1_1.png", "nih/2_0.png"]
CHEXPERT_IMAGES = [f"renamed/train/patient0000{n}/study1/view1_frontal.jpg" for n in (1, 2)]


def lay_out(tables, pictures):
    for name, text in (tables | dict.fromkeys(pictures, "")).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        content = text.encode()
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


def written(*columns):
    return pd.read_csv("made/rows.csv", dtype=str, na_filter=False)[list(columns)].values.tolist()


@pytest.fixture
def manifest(cli):
    return lambda *arguments: cli("data", "manifest", *arguments, "--out", "made/rows.csv")


@pytest.mark.parametrize(
    "table",
    [
        NIH,
        NIH.replace("Patient Gender", "Patient Sex"),
        NIH.replace(",58,", ",058Y,").replace(",1,F", ",018M,F").replace("\n", ",\n"),
    ],
    ids=["2020", "newer", "older"],
)
def test_every_release_of_nih_gives_the_same_manifest(table, manifest):
    lay_out({"nih/Data_Entry_2017.csv": table}, NIH_IMAGES)
    result = manifest("nih", "nih")
    assert written("path", "patient", "sex", "age", "pleural_thickening", "any_finding") == [
        ["../nih/images_001/images/1_0.png", "1", "M", "58", "1", "1"],
        ["../nih/images_002/1_1.png", "1", "M", "", "0", "0"],
        ["../nih/2_0.png", "2", "F", "1", "0", "1"],
    ]
    assert "3 images of 2 patients" in result.out
    assert "not under nih: 1" in result.out and "impossible: 1" in result.out


def test_an_image_without_finding_labels_has_no_label(manifest):
    lay_out({"nih/Data_Entry_2017.csv": NIH.replace("No Finding", "")}, NIH_IMAGES)
    manifest("nih", "nih")
    assert written("effusion", "any_finding") == [["0", "1"], ["", ""], ["1", "1"]]


@pytest.mark.parametrize(("option", "silent"), [([], ""), (["--unmentioned=negative"], "0")])
def test_chexpert_keeps_frontal_views_and_certain_labels(option, silent, manifest):
    lay_out({"renamed/train.csv": CHEXPERT}, CHEXPERT_IMAGES)
    assert "(blank) is not AP or PA: 1" in manifest("chexpert", "renamed", *option).out
    assert written("path", "patient", "sex", "cardiomegaly", "edema", "effusion") == [
        [f"../{CHEXPERT_IMAGES[0]}", "patient00001", "F", "1", "", "0"],
        [f"../{CHEXPERT_IMAGES[1]}", "patient00002", "", "0", "0", "0"],
    ]
    # No Finding, which the second has, rules out diseases and not devices.
    assert written("fracture", "support_devices") == [[silent, silent], ["0", silent]]


def test_no_finding_is_negative_in_mimic_too_unless_the_report_says_otherwise(manifest):
    reports = "cxr/mimic-cxr-2.0.0-chexpert.csv.gz"
    normal = MIMIC[reports].replace("502,,0.0,,-1.0,,,,,,", "502,,,,-1.0,,,,,1.0,")
    lay_out(MIMIC | {reports: normal}, MIMIC_IMAGES)
    manifest("mimic", "cxr", "hosp")
    assert written("cardiomegaly", "edema", "effusion") == [["1", "", ""], ["0", "", "0"], [""] * 3]


@pytest.mark.parametrize("inside", ["", "/train", "/unpacked again"])
@pytest.mark.parametrize("given", ["the download", "each batch"])
def test_chexpert_is_found_in_its_batch_folders(inside, given, manifest):
    names = "1 (validate & csv)", "2 (train 1)", "3 (train 2)"
    tables, *batches = (f"download/CheXpert-v1.0 batch {name}" for name in names)
    pictures = [
        f"{batch}{inside}/patient0000{number}/study1/view1_frontal.jpg"
        for number, batch in enumerate(batches, 1)
    ]
    lay_out({f"{tables}/train.csv": CHEXPERT}, pictures)
    manifest("chexpert", *(["download"] if given == "the download" else [tables, *batches]))
    paths = [Path("made", path).resolve() for (path,) in written("path")]
    assert paths == [Path(picture).resolve() for picture in pictures]


@pytest.mark.parametrize("form", [{"sep": ";", "decimal": ","}, {"na_rep": "NA"}])
def test_findings_are_read_as_a_spreadsheet_or_r_saves_them(form, manifest):
    lay_out({"renamed/train.csv": CHEXPERT}, CHEXPERT_IMAGES)
    manifest("chexpert", "renamed")
    clean = Path("made/rows.csv").read_text()
    pd.read_csv("renamed/train.csv").to_csv("renamed/train.csv", index=False, **form)
    assert manifest("chexpert", "renamed", "--overwrite").status == 0
    assert Path("made/rows.csv").read_text() == clean


def test_mimic_joins_reports_and_patients_to_images(manifest):
    lay_out(MIMIC, MIMIC_IMAGES)
    manifest("mimic", "cxr", "hosp", "--unmentioned=negative")
    # The third has neither a report nor a patient's record, and so no label.
    assert written("path", "sex", "age", "anchor_age", "race", "cardiomegaly", "edema") == [
        [f"../{MIMIC_IMAGES[0]}", "F", "55", "52", "ASIAN", "1", "0"],
        [f"../{MIMIC_IMAGES[1]}", "M", "70", "70", "", "0", ""],
        [f"../{MIMIC_IMAGES[2]}", "", "", "", "", "", ""],
    ]


@pytest.mark.parametrize(
    ("arguments", "change", "message"),
    [
        ("mimic cxr", ("", ""), "no file like patients."),
        ("mimic hosp cxr", ("", ""), "None of the table's frontal images is under hosp"),
        ("mimic cxr hosp", ("-1.0", "2"), "'edema' may hold 1, 0, -1, or a blank. Found: 2"),
        ("mimic cxr hosp", ("21830506", "06/05/2183"), "'studydate' should hold numbers"),
        ("nih nih", ("Patient Gender", "Other"), "no column 'Patient Sex'"),
        ("nih nih", ("Effusion", "Efusion"), "efusion, which NIH does not use"),
        ("nih nih", (",58,", ",old,"), "'patient age' should hold numbers"),
        ("chexpert renamed", ("Frontal/Lateral,AP/PA", "AP/PA,x"), "AP or PA. Found: Frontal"),
        ("chexpert renamed", ("patient00002", "2"), "paths end like"),
    ],
)
def test_a_fault_gets_one_message_and_no_file(arguments, change, message, manifest):
    tables = MIMIC | {"nih/Data_Entry_2017.csv": NIH, "renamed/train.csv": CHEXPERT}
    changed = {name: text.replace(*change) for name, text in tables.items()}
    lay_out(changed, MIMIC_IMAGES + NIH_IMAGES + CHEXPERT_IMAGES)
    result = manifest(*arguments.split())
    assert result.status == 2 and message in result.err
    assert not Path("made").exists()


def test_a_manifest_is_replaced_only_when_asked(manifest):
    lay_out({"nih/Data_Entry_2017.csv": NIH, "made/rows.csv": "mine"}, NIH_IMAGES)
    assert manifest("nih", "nih").status == 2
    assert Path("made/rows.csv").read_text() == "mine"
    assert manifest("nih", "nih", "--overwrite").status == 0
