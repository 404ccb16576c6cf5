"""docs/api.md: every public name and every setting, from the docstrings."""

import ast
import inspect
import json
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

import fairshift
from fairshift import flower, private_settings
from fairshift.methods import LOCAL, REGISTERED, Method, find_method
from fairshift.plan import resolve
from fairshift.rule_options import RuleOptions
from fairshift.runs.idle_settings import idle_in
from fairshift.settings import Settings
from tools.docstrings import Member, code, definition, markdown, members, prose, signature, table

TOPICS = {
    "Train and predict": ["train", "load", "Run", "export", "write_report"],
    "Audit and post-process": ["audit", "Audit", "repair", "adapt"],
    "Compare methods": ["compare", "study", "StudyResult"],
    "scikit-learn estimators": ["FairClassifier", "FairPostprocessor"],
    "Errors": ["InputError", "RunError"],
    "In another Flower app": [f"flower.{name}" for name in flower.__all__],
    "Write a federated method": [
        "FedAvg",
        "WfdsPenalty",
        "Federation",
        "Feedback",
        "Batch",
        "SiteUpdate",
    ],
    "Write a centralized method": ["Erm", "Sources", "PooledBatch"],
}
OTHER_TOPIC = "Shared types"
"""For every public name that is not listed above."""
METHODS = [*REGISTERED, LOCAL]
CONTEXTS: dict[str, dict[str, object]] = {
    "`model=logistic`": {"model": "logistic"},
    "`server_optimizer=average`": {"server_optimizer": "average"},
    "`encoder`": {"encoder": "module:function"},
    "`image`": {"image": "path"},
    "`image` and `backbone`": {"image": "path", "backbone": "resnet18"},
    "`image` and `method=erm`": {"image": "path", "method": "erm"},
    "`budget`": {"budget": "dp=0.05"},
    "`budget` and `confidence`": {"budget": "dp=0.05", "confidence": 0.9},
    "`epsilon`": {"epsilon": 1, "schema": "adult", "label": "income", "sensitive": "sex"},
}
"""Settings that change the defaults of others."""
INTRODUCTION = """\
# API reference

The public names of `fairshift` and `fairshift.flower`, and then [every setting](#general-settings).
All other modules are private. In a signature, `Data`, `SitesData` and `Rows` stand for the inputs
that the argument's description lists, and `Arrays` is a dict of NumPy arrays by name."""
ON_SETTINGS = """\
Each key is a keyword of `train`, a key of a `--config` file or a study, and `--set KEY=VALUE` on
the command line. The defaults are those for a table of your own; a preset may bring others.
[Which features combine](features.md) says what works together."""
ON_THE_RULE = """\
Given with a method, these settings fit a decision rule to its scores after training. A method that
has a setting of the same name uses its own."""


def page() -> str:
    listed = {name for names in TOPICS.values() for name in names}
    topics = TOPICS | {OTHER_TOPIC: [name for name in fairshift.__all__ if name not in listed]}
    contents = [[topic, ", ".join(map(_link, names))] for topic, names in topics.items()]
    contents += [
        ["Settings", "[General](#general-settings), [decision rule](#decision-rule-settings)"],
        ["Methods' settings", ", ".join(f"[`{name}`](#method-{name})" for name in METHODS)],
    ]
    blocks = [INTRODUCTION, table(["Topic", "Names"], contents)]
    for topic, names in topics.items():
        blocks.append(f"## {topic}")
        for name in names:
            blocks += _public(name)
    return "\n\n".join([*blocks, *_general_settings(), *_method_settings()])


def _named(name: str) -> Any:
    return pkgutil.resolve_name(f"fairshift:{name}")


def _heading(name: str) -> str:
    """The word keeps the anchors of `Audit` and `audit` apart."""
    return f"class {name}" if inspect.isclass(_named(name)) else name


def _link(name: str) -> str:
    return f"[`{name}`](#{_heading(name).lower().replace('.', '').replace(' ', '-')})"


def _public(name: str) -> Iterator[str]:
    thing = _named(name)
    node = definition(thing)
    yield f"### {_heading(name)}"
    if isinstance(node, ast.FunctionDef):
        yield code(signature(f"fairshift.{name}", node))
        yield from markdown(ast.get_docstring(node) or "")
        return
    own = _members_of(thing)
    if (init := own.pop("__init__", None)) and isinstance(init.node, ast.FunctionDef):
        yield code(signature(f"fairshift.{name}", init.node))
    if bases := [_link(base.__name__) for base in thing.__bases__ if _is_public(base)]:
        yield f"A subclass of {', '.join(bases)}."
    yield from markdown(ast.get_docstring(node) or "")
    if thing is Settings:
        yield "Its fields are the [general settings](#general-settings)."
        return
    if settings := _own_settings(thing):
        yield _settings_table(thing, settings)
    shown = [one for one in own.values() if one.name not in settings and _is_shown(one, node)]
    if brief := [one for one in shown if "\nArgs:" not in one.doc]:
        yield "\n".join(map(_bullet, brief))
    for one in shown:
        if one not in brief and isinstance(one.node, ast.FunctionDef):
            yield f"#### {name}.{one.name}"
            yield code(signature(one.name, one.node))
            yield from markdown(one.doc)


def _is_public(kind: type) -> bool:
    return getattr(fairshift, kind.__name__, None) is kind


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("fairshift.")


def _members_of(kind: type) -> dict[str, Member]:
    """With those of its private ancestors, which have no entry on the page."""
    found: dict[str, Member] = {}
    for owner in filter(_is_ours, kind.__mro__):
        if owner is not kind and _is_public(owner):
            break
        for one in members(owner):
            if one.name not in found or (one.doc and not found[one.name].doc):
                found[one.name] = one
    return found


def _is_shown(member: Member, owner: ast.ClassDef) -> bool:
    """What has a docstring, and every field of a record, unless the class's docstring lists it."""
    if member.name.startswith("_"):
        return False
    if member.doc or isinstance(member.node, ast.FunctionDef):
        return bool(member.doc)
    is_listed = "\nAttributes:" in (ast.get_docstring(owner) or "")
    return not is_listed and "ClassVar" not in ast.unparse(member.node.annotation)


def _bullet(member: Member) -> str:
    node, name = member.node, member.name
    if isinstance(node, ast.AnnAssign):
        written = f"{name}: {ast.unparse(node.annotation)}"
    elif node.returns and any("property" in ast.unparse(one) for one in node.decorator_list):
        written = f"{name}: {ast.unparse(node.returns)}"
    else:
        written = signature(name, node, wrap=False)
    return f"- `{written}`<br>{prose(member.doc)}" if member.doc else f"- `{written}`"


def _own_settings(kind: type) -> dict[str, object]:
    """A base class's fields and their defaults, if it is a method."""
    if not issubclass(kind, Method):
        return {}
    return {key: field.default for key, field in kind.model_fields.items()}


def _defaults(**given: object) -> dict[str, object]:
    """As a run resolves them. A field's own default is only the lowest layer."""
    resolved = resolve({"data": "table.csv", **given}).flat()
    return {key: value for key, value in resolved.items() if key not in ("data", *given)}


def _general_settings() -> Iterator[str]:
    usual = {"data": Settings.model_fields["data"].default} | _defaults()
    yield from ("## General settings", ON_SETTINGS)
    yield _settings_table(Settings, {key: usual[key] for key in _in_order(Settings)})
    yield "### Defaults that depend on other settings"
    rows = [[context, _changed(**given)] for context, given in CONTEXTS.items()]
    yield table(["With", "These defaults change"], rows)
    yield from ("## Decision rule settings", ON_THE_RULE)
    yield _settings_table(RuleOptions, RuleOptions().model_dump())


def _method_settings() -> Iterator[str]:
    yield "## Each method's settings"
    for name in METHODS:
        kind = find_method(name)
        goal = {"budget": "dp=0.05"} if "budget" in kind.model_fields else {}
        defaults = _defaults(method=name, **goal)
        yield f"### Method `{name}`"
        described = markdown(inspect.cleandoc(kind.__doc__ or ""))
        yield from described[:1] if _is_public(kind) else described
        # What is inherited from a public base class, unchanged, stands there once.
        base = next(owner for owner in kind.__mro__ if _is_public(owner))
        inherited = _own_settings(base)
        own = {
            key: defaults.get(key)
            for key in _in_order(kind)
            if key not in inherited or inherited[key] != defaults[key]
        }
        if own:
            yield _settings_table(kind, own)
        if inherited:
            yield f"It {'also ' if own else ''}takes the settings of {_link(base.__name__)}."
        if changed := _changed(method=name, **goal):
            yield f"It changes these general defaults: {changed}."


def _in_order(kind: type[BaseModel]) -> list[str]:
    """The class's own fields first, and then each ancestor's."""
    owners = filter(_is_ours, kind.__mro__)
    names = dict.fromkeys(one.name for owner in owners for one in members(owner))
    return [name for name in names if name in kind.model_fields]


def _changed(**given: object) -> str:
    """The general defaults that differ with these settings, less those that then have no effect."""
    plan = resolve({"data": "table.csv", **given})
    unused = set(idle_in(plan))
    if plan.settings.epsilon:
        unused |= private_settings.UNUSED.keys() - private_settings.DEFAULTS.keys()
    usual, own = _defaults(), _defaults(**given)
    keys = [key for key in Settings.model_fields if key in own.keys() - unused]
    return ", ".join(f"`{key}={_written(own[key])}`" for key in keys if own[key] != usual[key])


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _settings_table(kind: type[BaseModel], defaults: Mapping[str, object]) -> str:
    owners = filter(_is_ours, reversed(kind.__mro__))
    docs = {one.name: one.doc for owner in owners for one in members(owner) if one.doc}
    schemas = kind.model_json_schema()["properties"]
    rows = []
    for key, default in defaults.items():
        if kind.model_fields[key].is_required():
            shown = "Required"
        else:
            shown = "None" if default in (None, [], ()) else f"`{_written(default)}`"
        rows.append([f"`{key}`", shown, f"{prose(docs[key])} {_range(schemas[key])}".strip()])
    return table(["Key", "Default", "Meaning"], rows)


def _range(schema: Mapping[str, Any]) -> str:
    """The choices or the bounds that the field's validation enforces, as a sentence."""
    options: Iterable[Mapping[str, Any]] = schema.get("anyOf", [schema])
    bounds = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "&lt;"}
    for one in options:
        if "enum" in one:
            return f"One of {', '.join(f'`{choice}`' for choice in one['enum'])}."
        if limits := [f"{sign} {one[key]:,g}" for key, sign in bounds.items() if key in one]:
            noun = "An integer" if one["type"] == "integer" else "A number"
            return f"{noun} {' and '.join(limits)}."
    return ""
