"""Settings that a run would have no use for. They are refused, so that none is ignored."""

from collections.abc import Iterable, Mapping

from fairshift.errors import InputError
from fairshift.plan import Plan, resolve

_OF_ROUNDS = "rounds", "local_steps", "batches", "fraction", "server_learning_rate", "min_sites"
_OF_TABLES = "categorical", "min_category_count"


def refuse_idle(plans: Iterable[Plan], chosen: Mapping[str, object]) -> None:
    """Refuses a key that the user has `chosen` to change, if none of the plans would obey it."""
    chosen = {key.replace("-", "_"): value for key, value in chosen.items() if value is not None}
    idle: dict[str, str] | None = None
    for plan in plans:
        own = _changed_in_vain(plan, chosen)
        idle = own if idle is None else {key: idle[key] for key in idle if key in own}
        if not idle:
            return
    for key, reason in (idle or {}).items():
        raise InputError(f"{key}={chosen[key]} would have no effect: {reason}.")


def _changed_in_vain(plan: Plan, chosen: Mapping[str, object]) -> dict[str, str]:
    idle = {key: reason for key, reason in idle_in(plan).items() if key in chosen}
    if idle:
        values = plan.flat()
        others = {key: value for key, value in values.items() if key not in idle}
        defaults = resolve(others, simulate_sites=False).flat()
        idle = {key: reason for key, reason in idle.items() if values[key] != defaults[key]}
    budget = plan.budget
    if budget and chosen.get("criterion", budget.criterion) != budget.criterion:
        idle["criterion"] = f"the budget sets the criterion to {budget.criterion}. Give one"
    return idle


def idle_in(plan: Plan) -> dict[str, str]:
    """Why this plan has no use for each of these keys."""
    settings, idle = plan.settings, dict[str, str]()
    if plan.method.family == "central":
        reason = f"{settings.method} pools the rows and has no rounds. Its length is `epochs`"
        idle |= dict.fromkeys(_OF_ROUNDS, reason)
    if settings.image:
        idle |= dict.fromkeys(_OF_TABLES, "an image model reads no column of the table")
    else:
        idle["image_size"] = "there are no images. Give --image, or leave it out"
    if settings.model == "logistic" and not settings.encoder:
        idle["hidden"] = "a logistic model has no hidden layer. Use model=mlp, or leave it out"
    if settings.compile is True and not plan.can_compile:
        idle["compile"] = (
            "only a federated method's table model is compiled, and without masks or noise"
        )
    if plan.rule and not plan.rule.budget:
        idle["aim"] = "it is a share of a budget. Give --budget"
    if plan.rule and plan.rule.select and plan.method.keeps_calibration:
        idle["class_weight"] = "it moves a rule's threshold, which --select finds by itself"
    return idle | plan.method.idle(settings)
