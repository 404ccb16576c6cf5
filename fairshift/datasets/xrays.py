"""The published layouts of three chest X-ray collections, each read into the same manifest."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fairshift.errors import InputError, listing
from fairshift.settings import FileFormat, Roles
from fairshift.tables.columns import PLACEHOLDERS, TEXT, Column, key
from fairshift.tables.files import read_table
from fairshift.tables.written_numbers import plain_numbers

OLDEST = 120
SEXES = {"f": "F", "female": "F", "m": "M", "male": "M", "unknown": "", "": ""}
VIEWS = "AP", "PA"
NIH_FINDINGS = (
    *("atelectasis", "cardiomegaly", "consolidation", "edema", "effusion", "emphysema"),
    *("fibrosis", "hernia", "infiltration", "mass", "nodule", "pleural_thickening"),
    *("pneumonia", "pneumothorax"),
)
CHEXPERT_FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Enlarged Cardiomediastinum"),
    *("Fracture", "Lung Lesion", "Lung Opacity", "Pleural Effusion", "Pleural Other"),
    *("Pneumonia", "Pneumothorax", "Support Devices"),
)
"""MIMIC-CXR was labelled by the same program."""


@dataclass(frozen=True)
class Collection:
    folders: Sequence[Path]
    """Tables may be in any of them. Images are under the first."""
    form: FileFormat
    unmentioned: str
    """The label of a finding on which a report is silent."""

    def find(self, pattern: str) -> Path | None:
        """Of several releases in one folder, the last by name."""
        found = (max(folder.glob(pattern), default=None) for folder in self.folders)
        return next(filter(None, found), None)

    def table(self, pattern: str, *needed: str) -> pd.DataFrame:
        """Text, with one spelling for each value, under column names in lower case."""
        path = self.find(pattern)
        if path is None:
            raise InputError(
                f"There is no file like {pattern} in {listing(map(str, self.folders))}. "
                "Add the folder that holds it to the command."
            )
        frame = read_table(path, needed, self.form)
        findings = {key(name) for name in (*CHEXPERT_FINDINGS, "No Finding")}
        spelled = [name for name in frame.columns if key(name) in findings]
        if spelled:  # A spreadsheet may have saved -1.0 as -1,0.
            frame[spelled] = plain_numbers(frame[spelled], Roles(), path.name)
        columns = (Column.parse(key(name), frame[name]) for name in frame.columns)
        return pd.DataFrame({own.name: own.spellings[own.codes] for own in columns})


def manifest(layout: str, collection: Collection, home: Path) -> tuple[pd.DataFrame, list[str]]:
    """The manifest of the frontal images, with paths that count from `home`; and what it omits."""
    rows, root = LAYOUTS[layout](collection), collection.folders[0]
    frontal = rows["view"].str.upper().isin(VIEWS)
    present = rows["path"].map(lambda path: (root / path).is_file())
    other_views = listing(view or "blank" for view in rows["view"][~frontal].unique())
    if not frontal.any():
        raise InputError("No image has the view AP or PA.", found=f"Found: {other_views}.")
    if not (frontal & present).any():
        raise InputError(
            f"None of the table's frontal images is under {root}. Give their folder first.",
            found=f"The first would be {rows['path'].iloc[0]}.",
        )
    rows = rows[frontal & present]
    way = Path(os.path.relpath(root.resolve(), home.resolve()))
    ages = rows["age"].where(rows["age"].between(0, OLDEST)).floordiv(1).astype("Int64")
    rows = rows.assign(
        path=[(way / path).as_posix() for path in rows["path"]],
        sex=_coded(rows["sex"], SEXES),
        age=ages,
        view=rows["view"].str.upper(),
    )
    counts = {
        f"Left out, as the view ({other_views}) is not AP or PA": (~frontal).sum(),
        f"Left out, as the image is not under {root}": (frontal & ~present).sum(),
        "Age left blank, as it is unknown or impossible": ages.isna().sum(),
        "Sex left blank, as it is unknown": (rows["sex"] == "").sum(),
    }
    notes = [f"{what}: {count:,}" for what, count in counts.items() if count]
    if layout != "nih" and not collection.unmentioned:
        notes.append(
            "Where a report names one finding, those that it does not mention are blank. Training "
            "leaves blanks out, so findings look too common. --unmentioned negative makes them 0."
        )
    return rows, notes


def _nih(collection: Collection) -> pd.DataFrame:
    needed = "Image Index", "Finding Labels", "Patient ID", "Patient Age", "View Position"
    table = collection.table("Data_Entry_2017*.csv*", *needed)
    table = table.rename(columns={"patient gender": "patient sex"})
    if "patient sex" not in table:
        raise InputError("NIH's table has no column 'Patient Sex', nor 'Patient Gender'.")
    root, names = collection.folders[0], table["image index"]
    # The images come in twelve archives, which people unpack into one folder or into twelve.
    places = {
        name: os.path.relpath(os.path.join(folder, name), root)
        for folder, _, files in os.walk(root, followlinks=True)
        for name in files
    }
    # Early releases give a unit: 058Y, 018M, 002D.
    age = table["patient age"].str.upper().str.extract(r"^(.*?)([YMWD]?)$")
    per_year = age[1].map({"": 1, "Y": 1, "M": 12, "W": 52, "D": 365})
    found = table["finding labels"].str.lower().str.replace(r"\s*\|\s*", "|", regex=True)
    flags = found.str.get_dummies()
    if unknown := sorted(set(map(str, flags)) - {*NIH_FINDINGS, "no finding", ""}):
        raise InputError(f"'Finding Labels' holds {listing(unknown)}, which NIH does not use.")
    flags = flags.reindex(columns=NIH_FINDINGS, fill_value=0)
    flags = flags.assign(any_finding=flags.max(axis="columns")).astype(TEXT)
    people = {
        "path": [places.get(name, name) for name in names],
        "patient": table["patient id"],
        "sex": table["patient sex"],
        "age": _numbers(age[0].rename("patient age")) / per_year,
        "view": table["view position"],
    }
    return pd.DataFrame(people).join(flags.mask(found == "", "", axis="index"))


def _chexpert(collection: Collection) -> pd.DataFrame:
    """Stanford's download is four batches: the first has the tables, and the others patients."""
    batches = [batch for folder in collection.folders for batch in sorted(folder.glob("*batch*/"))]
    collection = replace(collection, folders=[*collection.folders, *batches])
    table = collection.table("train.csv*", "Path", "Sex", "Age", "AP/PA", *CHEXPERT_FINDINGS)
    # Paths begin with the name of the release's folder, which may since have been renamed.
    parts = table["path"].str.replace("\\", "/").str.extract(r"[^/]+/(patient\d+)/(.+)")
    if (odd := parts[0].isna()).any():
        raise InputError(
            "CheXpert's paths end like train/patient00001/study1/view1_frontal.jpg.",
            found=f"Found: '{table['path'][odd].iloc[0]}'.",
        )
    homes = _patient_folders(collection.folders)
    people = {
        "path": parts[0].map(homes).fillna("train/" + parts[0]) + "/" + parts[1],
        "patient": parts[0],
        "sex": table["sex"],
        "age": _numbers(table["age"]),
        "view": table["ap/pa"],
    }
    return pd.DataFrame(people).join(_findings(table, collection))


def _patient_folders(folders: Sequence[Path]) -> dict[str, str]:
    """Where each of CheXpert's patients is, at any depth, as a path from the first folder."""
    homes: dict[str, str] = {}
    for top in folders:
        for parent, children, _ in os.walk(top.resolve(), followlinks=True):
            patients = {name for name in children if re.fullmatch(r"patient\d+", name)}
            for name in patients - homes.keys():
                homes[name] = os.path.relpath(os.path.join(parent, name), folders[0].resolve())
            # An archive made on a Mac repeats its folders, without their images, in __MACOSX.
            children[:] = sorted(set(children) - patients - {"__MACOSX"})
    return homes


def _mimic(collection: Collection) -> pd.DataFrame:
    study, person = ["subject_id", "study_id"], ["subject_id", "gender", "anchor_age"]
    images = collection.table(
        "mimic-cxr-*-metadata.csv*", "dicom_id", *study, "ViewPosition", "StudyDate"
    )
    reports = collection.table("mimic-cxr-*-chexpert.csv*", *study, *CHEXPERT_FINDINGS)
    patients = collection.table("patients.csv*", *person, "anchor_year")
    labels = reports[study].join(_findings(reports, collection))
    table = images.merge(patients.drop_duplicates("subject_id"), "left", "subject_id").fillna("")
    subject, anchor_age = table["subject_id"], _numbers(table["anchor_age"])
    year = _numbers(table["studydate"]) // 10_000
    folder = "files/p" + subject.str[:2] + "/p" + subject + "/s" + table["study_id"]
    people = {
        "path": folder + "/" + table["dicom_id"] + ".jpg",
        "patient": subject,
        "sex": table["gender"],
        "age": anchor_age + year - _numbers(table["anchor_year"]),
        "view": table["viewposition"],
        "anchor_age": anchor_age.astype("Int64"),
    }
    if collection.find("admissions.csv*"):
        people["race"] = subject.map(_races(collection)).fillna("")
    own = table[study].merge(labels.drop_duplicates(study), "left", study).drop(columns=study)
    return pd.DataFrame(people).join(own.fillna(""))


def _races(collection: Collection) -> pd.Series:
    """By patient, for those whose admissions all agree."""
    table = collection.table("admissions.csv*", "subject_id").rename(columns={"ethnicity": "race"})
    if "race" not in table:
        raise InputError("MIMIC's admissions have no column 'race', nor 'ethnicity'.")
    stated = table[["subject_id", "race"]].drop_duplicates()
    return stated.drop_duplicates("subject_id", keep=False).set_index("subject_id")["race"]


def _findings(table: pd.DataFrame, collection: Collection) -> pd.DataFrame:
    """An uncertain finding is blank. Effusion takes the name that it has at NIH.

    `No Finding` rules out every disease. It says nothing of support devices.
    """
    meanings = {"1": "1", "0": "0", "-1": ""}
    normal = table.get("no finding", "") == "1"
    findings = {}
    for name in CHEXPERT_FINDINGS:
        cells = table[key(name)]
        cells = cells.mask(cells.str.lower().isin(PLACEHOLDERS), "")
        if name != "Support Devices":
            cells = cells.mask(normal & (cells == ""), "0")
        short = key(name).replace("pleural eff", "eff").replace(" ", "_")
        findings[short] = _coded(cells, meanings | {"": collection.unmentioned})
    return pd.DataFrame(findings)


def _coded(cells: pd.Series, meanings: Mapping[str, str]) -> pd.Series:
    coded = cells.str.lower().map(meanings)
    if coded.isna().any():
        raise InputError(
            f"Column '{cells.name}' may hold {listing(filter(None, meanings))}, or a blank.",
            found=f"Found: {listing(cells[coded.isna()].unique())}.",
        )
    return coded


def _numbers(cells: pd.Series) -> pd.Series:
    column = Column.parse(str(cells.name), cells)
    column.require_numbers("Mend them, or leave them blank.", markable=False)
    return pd.Series(column.numbers[column.codes], cells.index)


LAYOUTS: dict[str, Callable[[Collection], pd.DataFrame]] = {
    "nih": _nih,
    "chexpert": _chexpert,
    "mimic": _mimic,
}
