"""Classifiers that stay fair to demographic groups when data is split over sites that differ.

The names here, and those of `fairshift.flower`, are the public API. Each loads on first use,
so that the command line can answer before torch has been imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairshift.errors import InputError, RunError

if TYPE_CHECKING:
    from fairshift.api import load, train
    from fairshift.auditing.audit import Audit, audit
    from fairshift.central.erm import Erm
    from fairshift.report.page import write_report
    from fairshift.runs.run import Run
    from fairshift.strategies.fedavg import FedAvg
    from fairshift.studies.api import compare, study
    from fairshift.studies.folder import StudyResult

__all__ = [
    "Audit",
    "Erm",
    "FedAvg",
    "InputError",
    "Run",
    "RunError",
    "StudyResult",
    "audit",
    "compare",
    "load",
    "study",
    "train",
    "write_report",
]

_HOMES = {
    "Audit": "auditing.audit",
    "Erm": "central.erm",
    "FedAvg": "strategies.fedavg",
    "Run": "runs.run",
    "StudyResult": "studies.folder",
    "audit": "auditing.audit",
    "compare": "studies.api",
    "load": "api",
    "study": "studies.api",
    "train": "api",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairshift' has no attribute '{name}'")
    return getattr(import_module(f"fairshift.{_HOMES[name]}"), name)
