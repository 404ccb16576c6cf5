"""What a run's privacy settings rule out, and what metrics.json says of them."""

from collections.abc import Mapping

from fairshift.aggregation.accountant import Accountant, epsilon_of
from fairshift.errors import InputError
from fairshift.notices import Notice
from fairshift.plan import Plan
from fairshift.results.context import Privacy
from fairshift.sites.splits import Part
from fairshift.strategies.fedavg import FedAvg
from fairshift.strategies.needs import Needs


def refuse_unmaskable(plan: Plan) -> None:
    """With `secure`, a method that needs one site's terms."""
    method, name = plan.method, plan.settings.method
    if plan.given or not plan.settings.secure:
        return
    if not isinstance(method, FedAvg):
        raise InputError(f"{name} pools the rows, so --secure cannot work with it.")
    needs = Needs.of(method)
    refusals = {
        f"{name} weighs each site's update with its own `shares`. Choose another --method": (
            needs.site_changes
        ),
        f"{name} may read each site's tallies. Give the class `needs`, if only an empty set": (
            not needs.strict
        ),
        f"{name} reads each site's tallies. Choose another --method": needs.site_tallies,
    }
    for reason, refused in refusals.items():
        if refused:
            raise InputError(f"With --secure the server learns only totals, but {reason}.")


def describe(
    plan: Plan, keys: Mapping[str, str], accountant: Accountant | None = None, *, one_source: bool
) -> Privacy:
    """`keys` says, for each member of a secure run, who made its identity key."""
    settings = plan.settings
    privacy = Privacy(
        setting="simulation" if one_source else "deployment",
        secure=settings.secure,
        keys=dict(keys),
        no_figures_by_site=Notice.of("totals_only") if settings.secure else None,
        epsilon=None,
        delta=None,
        unit=None,
        spent={},
    )
    if plan.method.family == "central":
        privacy.setting = "pooled"
    if plan.keeps_rules_at_sites:
        privacy.rules_at_sites = True
    if accountant:
        privacy.epsilon, privacy.delta = settings.epsilon, settings.delta
        privacy.unit = "person" if settings.subject else "row"
        privacy.mu, privacy.honest_sites = accountant.cost**0.5, settings.honest_sites
        privacy.epsilon_if_one_site_is_honest = epsilon_of(
            accountant.cost * settings.honest_sites, settings.delta
        )
        privacy.spent = {
            kind: {part.name.lower(): costs[part] / accountant.allowed for part in Part}
            for kind, costs in accountant.spent.items()
        }
    return privacy
