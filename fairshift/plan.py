"""From a user's flat keys, a preset and the defaults to one checked plan for a run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, TypeAdapter, ValidationError

from fairshift import private_settings
from fairshift.backbones.names import full_name
from fairshift.criteria import Budget
from fairshift.datasets.folders import site_files
from fairshift.datasets.presets import PRESETS
from fairshift.datasets.schemas import SCHEMAS
from fairshift.errors import InputError, suggest
from fairshift.methods import FEDERATED, LOCAL, REGISTERED, GivenScores, Method, find_method
from fairshift.rule_options import NEEDS_A_GOAL, SET_ASIDE, RuleOptions
from fairshift.schema import Schema
from fairshift.settings import (
    FATDM_2,
    LATER_SETTINGS,
    STORED_DEFAULTS,
    Names,
    Privacy,
    Roles,
    Settings,
)
from fairshift.storage import check_format

DEFAULT_CLIENTS = 5
BACKBONE_IMAGE_SIZE = 128
SHORT_STEPS = {"local_steps": 3, "batch_size": 256, "learning_rate": 0.05}
"""The server covers the distance, so sites that differ need not drift apart on the way."""
SHARED = "shared."
"""Before a key, it names the shared setting even if the method has a field of that name."""
STORED_SCOPE = "wfds.gap_scope"
"""The `gap_scope` of a stored format. Only `wfds` takes it, whatever fields another method has."""
_STORED = re.compile(rb"# fairshift settings, format (\d+)")
_ONLY_RULES = "select", "each_site", "confidence"
_FOR_GIVEN_SCORES = "method", "data", "secure", "min_group", "round_timeout"
_GOALS = "budget", "select"
_NEED_A_GOAL = "constrained", "rule", "thresholds"
Checked = TypeVar("Checked", bound=BaseModel)
_names = TypeAdapter[tuple[str, ...]](Names).validate_python


@dataclass(frozen=True)
class Plan:
    settings: Settings
    method: Method
    repeats: int = 1
    """How many runs of its study take the same local step."""
    rule: RuleOptions | None = None
    """If a decision rule is fitted after training."""

    @property
    def budget(self) -> Budget | None:
        if not self.rule:
            return self.method.limit()
        return Budget.parse(self.rule.budget) if self.rule.budget else None

    @property
    def given(self) -> GivenScores | None:
        return self.method if isinstance(self.method, GivenScores) else None

    @property
    def estimates_group(self) -> bool:
        """Whether the model gets a second network, which estimates each person's group."""
        return bool(self.rule and self.rule.budget) and self.method.estimates_group(self.settings)

    @property
    def keeps_rules_at_sites(self) -> bool:
        """Whether each site gets a rule that the server may not see."""
        private = self.settings.secure or self.settings.epsilon
        return bool(private and self.rule and self.rule.each_site)

    @property
    def shares_only_capacity(self) -> bool:
        """With noise, a shared rule that estimates the group cannot meet a budget beside it."""
        return bool(
            self.settings.epsilon and self.estimates_group and self.rule and self.rule.select
        )

    @property
    def can_compile(self) -> bool:
        settings, federated = self.settings, self.method.family == "federated"
        return federated and settings.stackable and not (settings.secure or settings.epsilon)

    @property
    def through_flower(self) -> bool:
        return self.settings.engine == "flower" and self.method.family == "federated"

    def flat(self) -> dict[str, object]:
        """Every resolved key. Resolving these again gives the same plan."""
        shared = _qualified(self.settings.model_dump(mode="json"))
        keys = _rule_keys(type(self.method))
        rule = self.rule.model_dump(mode="json", include=keys) if self.rule else {}
        return _as_named_for(type(self.method), shared) | self.method.model_dump(mode="json") | rule


def resolve(values: Mapping[str, object], *, simulate_sites: bool = True) -> Plan:
    """Later layers win: shared defaults, the method's, the preset's, then `values`."""
    name = method_name(values)
    kind = find_method(name)
    given = _without_cleared(kind, _as_named_for(kind, values))
    if (scope := given.pop(STORED_SCOPE, None)) and issubclass(kind, find_method("wfds")):
        given.setdefault("gap_scope", scope)
    _refuse_unknown(given, name, kind)
    if kind is GivenScores:
        return _of_given_scores(given)

    data = _names(given.get("data") or "adult")
    if simulate_sites:  # A deployed run names each site's own folder.
        data = tuple(site_files(data))
    preset = PRESETS.get(data[0]) if len(data) == 1 else None
    tuned_as = "published wfds" if (name, given.get("gap_scope")) == ("wfds", "site") else name
    inherited = preset.settings_for(tuned_as, kind.family) if preset else {}
    if private := given.get(_key(kind, "epsilon")) is not None:
        inherited = private_settings.inherited(preset.settings if preset else {})
        inherited |= {"schema": data[0]} if preset and data[0] in SCHEMAS else {}
    if given.get("site") or given.get("rotate") or given.get("clients"):
        inherited.pop("rotate", None)
    if given.get("site") or given.get("rotate") or not simulate_sites:
        inherited.pop("partition", None)
    if "label" in given and given["label"] != inherited.get("label"):
        inherited.pop("positive", None)
    merged = _as_named_for(kind, _qualified(inherited)) | given
    merged = _as_named_for(kind, kind.defaults(merged)) | merged
    is_of_rule = issubclass(kind, RuleOptions) or "confidence" in _rule_keys(kind)
    if is_of_rule and merged.get("confidence"):
        merged.setdefault(_key(kind, "set_aside"), SET_ASIDE)
    merged |= {"method": name, "data": [_anchored(source) for source in data]}
    named = _key(kind, "backbone")
    if merged.get(named):
        merged = (
            {"image_size": BACKBONE_IMAGE_SIZE} | merged | {named: full_name(str(merged[named]))}
        )
    elif merged.get("image"):
        merged.setdefault("model", "cnn")
    merged = _model_defaults(kind, merged) | merged
    if _is_plain(kind, merged):
        tuned = preset.plain_for(name, kind.family) if preset else {}
        selection = "last" if kind.family == "federated" else "validation"
        merged = {"min_category_count": 10, "selection": selection} | merged | tuned
        merged |= {key: given[key] for key in tuned.keys() & given.keys()}
    elif _is_shrunk_under_adam(kind, merged):
        merged = SHORT_STEPS | {"rounds": kind.rounds_under_adam} | merged
    if schema := merged.get(_key(kind, "schema")):
        merged[_key(kind, "schema")] = read_schema(schema)
    natural = len(data) > 1 or merged.get("site") or merged.get("rotate")
    if simulate_sites and not natural and merged.get("clients") is None:
        merged["clients"] = DEFAULT_CLIENTS

    if private:
        private_settings.refuse_unfit(merged, name)
    method = validated(kind, merged)
    rule = _rule(method, name, merged)
    if budget := Budget.parse(rule.budget) if rule and rule.budget else method.limit():
        merged["criterion"] = budget.criterion
    shared = {
        key.removeprefix(SHARED): value
        for key, value in merged.items()
        if key not in _shadowed_by(kind)
    }
    return Plan(validated(Settings, shared), method, rule=rule)


def _of_given_scores(values: Mapping[str, object]) -> Plan:
    """Nothing is trained, so every setting of training keeps its default."""
    method = validated(GivenScores, values)
    keys = [*Roles.model_fields, *Privacy.model_fields, *_FOR_GIVEN_SCORES]
    shared = {key: values[key] for key in keys if key in values}
    shared |= {"schema": read_schema(values.get("schema")), "engine": "stacked"}
    if shared.get("epsilon") is not None:
        private_settings.refuse_unfit(shared, None)
    settings = validated(Settings, shared)
    if settings.epsilon:
        from fairshift.sites.by_schema import narrowed_to  # It needs pandas, and --help does not.

        settings = narrowed_to(settings, method.columns)
    return Plan(settings, method, rule=_rule(method, "", values))


def _rule_keys(kind: type[Method]) -> set[str]:
    """Those that ask for a rule after this method. A field of the method's own wins its name."""
    if "budget" in kind.model_fields:
        return set()
    return RuleOptions.model_fields.keys() - kind.model_fields.keys()


def _rule(method: Method, name: str, values: Mapping[str, object]) -> RuleOptions | None:
    if isinstance(method, RuleOptions):
        rule: RuleOptions = method
    else:
        asked = {key: values[key] for key in _rule_keys(type(method)) & values.keys()}
        if (rule := validated(RuleOptions, asked)) == RuleOptions():
            return None
    if not rule.has_goal:
        raise InputError(f"These settings conflict: {NEEDS_A_GOAL}.")
    if name == LOCAL:
        raise InputError(
            "local is a baseline, and takes no rule. Try --each-site with another method."
        )
    if method.limit():
        raise InputError(f"{name} meets a budget of its own, and takes no rule after it.")
    return rule


def _model_defaults(kind: type[Method], values: Mapping[str, object]) -> dict[str, object]:
    """Knots need Adam, and Adam's rate suits no network but the shrunk one."""
    foreign = _has_other_network(kind, values) or kind.takes_own_step()
    optimizer = values.get(_key(kind, "server_optimizer"), "average" if foreign else "adam")
    bins = 1 if values.get("model") == "logistic" else Settings.model_fields["bins"].default
    if values.get("image") or (optimizer == "average" and not values.get("encoder")):
        bins = 0
    return {_key(kind, "server_optimizer"): optimizer, _key(kind, "bins"): bins}


def _is_plain(kind: type[Method], values: Mapping[str, object]) -> bool:
    """The model of format 1, which keeps that format's defaults."""
    bins, optimizer = values[_key(kind, "bins")], values[_key(kind, "server_optimizer")]
    return bins in (0, "0") and optimizer == "average"


def _is_shrunk_under_adam(kind: type[Method], values: Mapping[str, object]) -> bool:
    adam = kind.family == "federated" and values[_key(kind, "server_optimizer")] == "adam"
    return adam and not _has_other_network(kind, values)


def _has_other_network(kind: type[Method], values: Mapping[str, object]) -> bool:
    pixels = values.get("image") and not kind.has_backbone(dict(values))
    return bool(pixels or values.get("encoder"))


def _key(kind: type[Method], shared: str) -> str:
    return SHARED * (shared in _shadowed_by(kind)) + shared


def method_name(given: Mapping[str, object]) -> str:
    name = str(given.get("method") or _implied_method(given))
    return name if ":" in name else name.lower()


def _implied_method(given: Mapping[str, object]) -> str:
    """A budget selects `constrained`, unless something is asked that only a rule can do."""
    texts = {
        key.replace("-", "_"): str(value).strip().lower() for key, value in given.items() if value
    }
    asked = any(texts.get(key, "false") not in ("false", "no", "0") for key in _ONLY_RULES)
    if asked or texts.get("budget", "").startswith("ratio"):
        return "rule"
    if given.get("epsilon") is not None:
        return "rule" if "budget" in texts else "fedavg"
    return "constrained" if "budget" in texts else "wfds"


def for_method(values: Mapping[str, object], name: str) -> dict[str, object]:
    """The keys that apply to one method, where several methods share a set of keys."""
    known = Settings.model_fields.keys() | find_method(name).model_fields.keys()
    known |= {STORED_SCOPE, *(SHARED + key for key in LATER_SETTINGS)}
    kept = {key: value for key, value in values.items() if key.replace("-", "_") in known}
    return kept | {"method": name}


def with_config(path: str | Path | None, overrides: Mapping[str, object]) -> dict[str, object]:
    """A config file's keys under the overrides, less those of a method that is replaced.

    A stored method that needs a budget or a share is replaced when that is cleared.
    """
    stored = read_config(Path(path)) if path else {}
    merged, before = {**stored, **overrides}, method_name(stored)
    had_goal, has_goal = (any(map(one.get, _GOALS)) for one in (stored, merged))
    if had_goal and not has_goal and before in _NEED_A_GOAL and "method" not in overrides:
        overrides = {**overrides, "method": None}
    if "method" in overrides and ("method" in stored or overrides["method"] is None):
        own = find_method(before).model_fields.keys()
        unused = own - find_method(method_name(overrides)).model_fields.keys()
        if method_name(overrides) != before and stored.get("gap_scope") in ("federation", "site"):
            unused |= {"gap_scope"}  # Each method has a default of its own.
        if overrides["method"] is None:
            unused = own - {*_GOALS, *(_ONLY_RULES if has_goal else ())}
        stored = {key: value for key, value in stored.items() if key not in unused}
    return {**stored, **overrides}


def is_method_setting(key: str) -> bool:
    return any(key in find_method(name).model_fields for name in REGISTERED)


def _without_cleared(kind: type[Method], values: Mapping[str, object]) -> dict[str, object]:
    """Null switches a setting off. One that cannot be off is then as if nobody had given it."""

    def is_cleared(key: str) -> bool:
        owner = kind if key in kind.model_fields else Settings
        if (name := key.removeprefix(SHARED)) in owner.model_fields:
            return not _can_be_off(owner, name)
        return is_method_setting(key)

    return {key: value for key, value in values.items() if value is not None or not is_cleared(key)}


def _can_be_off(kind: type[BaseModel], key: str) -> bool:
    field = kind.model_fields[key]
    return field.default is None or type(None) in get_args(field.annotation)


def read_config(path: Path) -> dict[str, object]:
    """A run's config.yaml keeps the meaning that it had in the format on its first line."""
    values = read_yaml(path)
    if marker := _STORED.match(path.read_bytes()):
        check_format(int(marker[1]), path)
        return as_stored(values, int(marker[1]))
    return values


def written_by_user(config: str | Path | None) -> dict[str, object]:
    """A stored config lists every key, whether or not anyone chose it."""
    return (
        read_yaml(Path(config)) if config and not _STORED.match(Path(config).read_bytes()) else {}
    )


def as_stored(values: Mapping[str, object], stored_format: int) -> dict[str, object]:
    """Settings that were stored in this format, with what gives their behaviour today."""
    meant = _qualified(STORED_DEFAULTS.get(stored_format, {})) | dict(values)
    if stored_format <= 2:
        meant.setdefault(STORED_SCOPE, "site")
    is_fatdm = method_name(values) in ("fatdm", "fatdm-cyclegan") or "tell_cell" in values
    if stored_format <= 2 and is_fatdm:
        meant = FATDM_2 | meant
    if stored_format == 1 and (method_name(values) == "constrained" or "multiplier_step" in values):
        meant.pop("selection", None)  # Whatever it said, the best round within the budget was kept.
    return meant


def read_yaml(path: Path, loader: Any = yaml.SafeLoader) -> dict[str, object]:
    try:
        content = yaml.load(path.read_bytes(), loader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of `key: value`, such as `rounds: 20`.")
    return {str(key): value for key, value in content.items()}


def read_schema(given: object) -> object:
    """From a file or a preset's name. The plan holds it whole, and so takes it to every site."""
    if not isinstance(given, str | Path):
        return given
    # As text, so that a value such as no or 01 stays what it is.
    content = SCHEMAS.get(str(given)) or read_yaml(Path(given).expanduser(), yaml.BaseLoader)
    try:
        return Schema.model_validate({key: own or {} for key, own in content.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        place, reason = (
            " > ".join(map(str, fault["loc"])),
            fault["msg"].removeprefix("Value error, "),
        )
        where = f" at {place}" if place else ""
        raise InputError(
            f"The schema {given} is not valid{where}: {reason}. It holds "
            "`numbers`, each as [LOW, HIGH], and `categories`, each as a list of values."
        ) from None


def validated(kind: type[Checked], values: Mapping[str, object]) -> Checked:
    """Builds `kind` from the keys that it knows; the first fault becomes a plain message."""
    given = [key for key in kind.model_fields if key in values]
    try:
        return kind(
            **{
                key: values[key]
                for key in given
                if values[key] is not None or _can_be_off(kind, key)
            }
        )
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            raise InputError(f"These settings conflict: {reason}.") from None
        key = str(fault["loc"][0])
        if fault["type"] == "missing":
            hint = kind.model_fields[key].description or f"--set {key}=VALUE"
            raise InputError(f"The setting '{key}' is needed. Give {hint}.") from None
        raise InputError(
            f"{key}={values.get(key)} is not valid: {reason[0].lower()}{reason[1:]}."
        ) from None


def _shadowed_by(kind: type[Method]) -> set[str]:
    """A user's method may be older than a shared setting, and have a field of its name."""
    return LATER_SETTINGS & kind.model_fields.keys()


def _qualified(shared: Mapping[str, object]) -> dict[str, object]:
    return {SHARED * (key in LATER_SETTINGS) + key: value for key, value in shared.items()}


def _as_named_for(kind: type[Method], values: Mapping[str, object]) -> dict[str, object]:
    """With underscores for hyphens, and qualified only where the method makes that necessary."""
    needless = {SHARED + key: key for key in LATER_SETTINGS - _shadowed_by(kind)}
    keys = [key.replace("-", "_") for key in values]
    return dict(zip(map(needless.get, keys, keys), values.values(), strict=True))


def _anchored(source: str) -> str:
    """Flower's processes start in other folders, so paths are made absolute."""
    return source if source in PRESETS else str(Path(source).expanduser().absolute())


def _refuse_unknown(given: Mapping[str, object], name: str, kind: type[Method]) -> None:
    known = [*Settings.model_fields, *kind.model_fields, *_rule_keys(kind)]
    for key in given:
        if key in known or key.removeprefix(SHARED) in LATER_SETTINGS:
            continue
        if key in RuleOptions.model_fields:
            raise InputError(
                f"'{key}' is for a decision rule, which can follow any method that has no budget "
                f"of its own, and {name} has one. Leave it out, or change --method, as to rule."
            )
        owners = [other for other in FEDERATED if key in find_method(other).model_fields]
        if owners:
            raise InputError(
                f"'{key}' is a setting of {' and '.join(owners)}, not of {name}. "
                "Leave it out, or change --method."
            )
        if key == "lottery":
            raise InputError(
                "Training draws no lottery. Train without it, and then give the run and a file "
                "to `fairshift adapt --lottery COL`."
            )
        raise InputError(f"There is no setting '{key}' for {name}. {suggest(key, known)}")
