"""`local`: the same stages, once for each site, and their evidence side by side."""

from collections.abc import Mapping
from dataclasses import replace

from fairshift.notices import Notice
from fairshift.pipeline.run_evidence import run_evidence
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan
from fairshift.results.evidence import Evidence, Tallies
from fairshift.runs.setup import Setup


def each_alone(setup: Setup) -> dict[str, Setup]:
    """For each site, the setup of a federation that has no other."""

    def only(at: int) -> Setup:
        ticks = None if setup.ticks is None else setup.ticks[[at]]
        own = {"sites": [setup.sites[at]], "fingerprints": [setup.fingerprints[at]]}
        return setup.model_copy(update=own | {"counts": setup.counts[[at]], "ticks": ticks})

    return {site: only(at) for at, site in enumerate(setup.sites)}


def largest(scorings: Mapping[str, Scoring]) -> str:
    return max(scorings, key=lambda site: scorings[site].setup.counts.sum())


def side_by_side(scorings: Mapping[str, Scoring], plan: Plan) -> Evidence:
    """Each site's rows, as its own model decides them."""
    each = {site: run_evidence(scoring, plan, []) for site, scoring in scorings.items()}
    first = each[site := largest(scorings)]
    validation = {name: one.validation.total for name, one in each.items() if one.validation}
    return replace(
        first,
        test=Tallies.of({name: one.test.total for name, one in each.items()}),
        validation=Tallies.of(validation),
        counts={name: one.counts[name] for name, one in each.items()},
        final_fit=None,
        warnings=[*first.warnings, Notice.of("trained_alone", largest=site)],
    )
