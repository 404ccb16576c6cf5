"""Results made from tallies, without training."""

from fairshift.criteria import Budget
from fairshift.metrics.compute import Meter
from fairshift.metrics.tally import Tally
from fairshift.report.document import as_json
from fairshift.report.names import GroupNames
from fairshift.report.notices import Notices
from fairshift.results.context import Data
from fairshift.results.evaluation import evaluate
from fairshift.results.evidence import Evidence, Tallies, Training

WORDS = Notices(GroupNames(["sex"], []))


def worded(messages):
    return list(map(WORDS, messages))


def metrics_of(tally, groups, criterion="eo"):
    """As metrics.json holds them."""
    metrics = Meter(list(groups), criterion).metrics(tally)
    return metrics.model_dump(mode="json", exclude_unset=True, context=WORDS)


def results_of(sites, groups=("f", "m"), criterion="dp", *, budget=None, **changes):
    """The metrics.json of a run whose sites have these tallies, as test and as validation rows."""
    tested = {name: sites[name] for name in changes.get("held_out") or sites}
    trained = {name: one for name, one in sites.items() if name not in tested} or sites
    given = {
        "kind": "run",
        "method": "wfds",
        "data": Data(positive=["yes"], negative="no", fingerprint="0123abcd"),
        "sensitive": ["sex"],
        "groups": list(groups),
        "criterion": criterion,
        "budget": budget and Budget.parse(budget),
        "test": Tallies.of(tested),
        "validation": Tallies.of(trained),
        "fitted": [Tally.sum(trained.values())] if budget else [],
        "training": Training(chosen=[3]),
    }
    return as_json(evaluate(Evidence(**given | changes)))
