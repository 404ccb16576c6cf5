"""Classifiers that stay fair to demographic groups when data is split over sites that differ.

The names here, and those of `fairshift.flower`, are the public API. Each loads on first use,
so that the command line can answer before torch has been imported.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "pipeline.adapting.api": ["adapt", "repair"],
    "api": ["load", "train"],
    "pipeline.auditing.api": ["Audit", "audit"],
    "central.batch": ["PooledBatch"],
    "central.erm": ["Erm"],
    "central.sources": ["Sources"],
    "client.batch": ["Batch"],
    "client.site_update": ["SiteUpdate"],
    "criteria": ["Budget"],
    "errors": ["InputError", "RunError"],
    "estimators.classifier": ["FairClassifier"],
    "estimators.postprocessor": ["FairPostprocessor"],
    "exporting.api": ["export"],
    "metrics.tally": ["Tally"],
    "models.classifier": ["Classifier"],
    "models.layers": ["Inputs"],
    "report.page": ["write_report"],
    "runs.run": ["Run"],
    "settings": ["Settings"],
    "strategies.fedavg": ["FedAvg"],
    "strategies.federation": ["Federation", "Feedback"],
    "strategies.wfds": ["WfdsPenalty"],
    "studies.api": ["compare", "study"],
    "studies.folder": ["StudyResult"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)

if TYPE_CHECKING:
    # isort: off
    from fairshift.pipeline.adapting.api import adapt as adapt
    from fairshift.pipeline.adapting.api import repair as repair
    from fairshift.api import load as load
    from fairshift.api import train as train
    from fairshift.pipeline.auditing.api import Audit as Audit
    from fairshift.pipeline.auditing.api import audit as audit
    from fairshift.central.batch import PooledBatch as PooledBatch
    from fairshift.central.erm import Erm as Erm
    from fairshift.central.sources import Sources as Sources
    from fairshift.client.batch import Batch as Batch
    from fairshift.client.site_update import SiteUpdate as SiteUpdate
    from fairshift.criteria import Budget as Budget
    from fairshift.errors import InputError as InputError
    from fairshift.errors import RunError as RunError
    from fairshift.estimators.classifier import FairClassifier as FairClassifier
    from fairshift.estimators.postprocessor import FairPostprocessor as FairPostprocessor
    from fairshift.exporting.api import export as export
    from fairshift.metrics.tally import Tally as Tally
    from fairshift.models.classifier import Classifier as Classifier
    from fairshift.models.layers import Inputs as Inputs
    from fairshift.report.page import write_report as write_report
    from fairshift.runs.run import Run as Run
    from fairshift.settings import Settings as Settings
    from fairshift.strategies.fedavg import FedAvg as FedAvg
    from fairshift.strategies.federation import Federation as Federation
    from fairshift.strategies.federation import Feedback as Feedback
    from fairshift.strategies.wfds import WfdsPenalty as WfdsPenalty
    from fairshift.studies.api import compare as compare
    from fairshift.studies.api import study as study
    from fairshift.studies.folder import StudyResult as StudyResult


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"fairshift.{home}"), name)
    raise AttributeError(f"module 'fairshift' has no attribute '{name}'")
