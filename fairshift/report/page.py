"""report.html, from the files of a run, an audit, a comparison or a study."""

import os
from pathlib import Path

from fairshift.errors import InputError, pasteable
from fairshift.report.audit_page import audit_page
from fairshift.report.run_page import run_page
from fairshift.report.study_page import study_page, write_curves
from fairshift.runs.folder import METRICS, REPORT, SUMMARY, RunFolder
from fairshift.storage import DRAFT, read_json, recover, write_text

NEEDED_KEYS = {
    METRICS: ("kind", "test", "sites", "warnings", "data", "versions"),
    SUMMARY: ("kind", "title", "definition", "runs", "failed", "tables", "curves", "warnings"),
}


def write_report(folder: str | Path) -> Path:
    """Writes report.html in a folder of results, from that folder's files, and returns its path.

    The curves of a comparison or a study are also written as curves/01.svg and onwards.

    Args:
        folder: That of a run, an audit, a comparison or a study.
    """
    folder = Path(folder).expanduser()
    recover(folder)
    source = _find_results(folder)
    results = read_json(source)
    if lacking := [key for key in NEEDED_KEYS[source.name] if key not in results]:
        raise InputError(
            f"{source} has no '{lacking[0]}', so it was changed or is not from fairshift. "
            "Restore it, or repeat the command that wrote it."
        )
    if source.name == SUMMARY:
        page = study_page(folder, results)
        write_curves(folder, results)
    else:
        page = (run_page if results["kind"] == "run" else audit_page)(folder, results)
    # A draft's commands name the place at which its files will be.
    write_text(folder / REPORT, page.replace(os.sep + DRAFT, ""))
    return folder / REPORT


def _find_results(folder: Path) -> Path:
    if found := [folder / name for name in NEEDED_KEYS if (folder / name).is_file()]:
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
