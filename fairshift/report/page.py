"""report.html, from the files of a run, an audit, a comparison or a study."""

import os
from pathlib import Path

from pydantic import ValidationError

from fairshift.errors import InputError, pasteable
from fairshift.report.results_page import results_page
from fairshift.report.study_page import study_page, write_curves
from fairshift.results.stored import damaged
from fairshift.results.summary import Summary
from fairshift.runs.folder import METRICS, REPORT, SUMMARY, RunFolder
from fairshift.storage import DRAFT, read_json, recover, write_text


def write_report(folder: str | Path) -> Path:
    """Writes report.html in a folder of results, from that folder's files, and returns its path.

    The curves of a comparison or a study are also written as curves/01.svg and onwards.

    Args:
        folder: That of a run, an audit, a comparison or a study.
    """
    folder = Path(folder).expanduser()
    recover(folder)
    if _find_results(folder).name == SUMMARY:
        summary = read_summary(folder)
        page = study_page(folder, summary)
        write_curves(folder, summary)
    else:
        page = results_page(folder)
    # A draft's commands name the place at which its files will be.
    write_text(folder / REPORT, page.replace(os.sep + DRAFT, ""))
    return folder / REPORT


def read_summary(folder: Path) -> Summary:
    try:
        return Summary.model_validate(read_json(folder / SUMMARY))
    except ValidationError as error:
        raise damaged(folder / SUMMARY, error) from None


def _find_results(folder: Path) -> Path:
    if found := [folder / name for name in (METRICS, SUMMARY) if (folder / name).is_file()]:
        return max(found, key=lambda path: path.stat().st_mtime)
    if command := RunFolder(folder).one_step_command:
        raise InputError(
            f"The {command} in {folder} did not finish, so it has no {METRICS}. Repeat that "
            "command with --overwrite."
        )
    if RunFolder(folder).latest.trains:
        raise InputError(
            f"The run in {folder} has not finished, so it has no {METRICS}. Continue it with "
            f"`{pasteable('fairshift', 'train', '--out', folder, '--resume')}`."
        )
    cause = f"holds neither {METRICS} nor {SUMMARY}" if folder.is_dir() else "is not a folder"
    raise InputError(f"{folder} {cause}. Give the --out folder of train, audit, compare or study.")
