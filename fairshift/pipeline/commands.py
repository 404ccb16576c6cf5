"""The commands for given scores, by the name under which a federation is asked for one."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fairshift.pipeline.adapting.settings import RepairSettings
from fairshift.runs.file_settings import AuditSettings
from fairshift.runs.folder import RunFolder
from fairshift.runs.out_folder import Kind, claim

SETTINGS: Mapping[str, type[AuditSettings | RepairSettings]] = {
    "audit": AuditSettings,
    "repair": RepairSettings,
}


def claim_for(
    command: str, out: str | Path | None, *, overwrite: bool, locks: Sequence[str]
) -> AbstractContextManager[RunFolder]:
    kind: Kind = "audit" if command == "audit" else "run"
    return claim(out, kind, name=command, overwrite=overwrite, locks=locks)
