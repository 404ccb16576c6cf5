"""Reads signatures and docstrings from the source, and turns them into Markdown."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any

SECTIONS = {
    "Args": "Argument",
    "Keyword Args": "Setting",
    "Attributes": "Attribute",
    "Raises": "Raises",
}
"""The sections that list names, each with the heading of its table."""
_LONGEST_SIGNATURE = 80


@dataclass(frozen=True)
class Member:
    """A field, a property or a method, as its class defines it."""

    name: str
    node: ast.AnnAssign | ast.FunctionDef
    doc: str


@cache
def definition(thing: Any) -> Any:
    """The syntax tree of a class or a function."""
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def members(kind: type) -> Iterator[Member]:
    """Those that the class itself defines. A field's docstring is the string below it."""
    body = definition(kind).body
    for node, after in zip_longest(body, body[1:]):
        if isinstance(node, ast.FunctionDef):
            yield Member(node.name, node, ast.get_docstring(node) or "")
        elif isinstance(node, ast.AnnAssign):
            doc = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            yield Member(ast.unparse(node.target), node, inspect.cleandoc(doc))


def parameters(function: ast.FunctionDef) -> list[str]:
    def written(one: ast.arg, default: ast.expr | None = None) -> str:
        return ast.unparse(one) + (f" = {ast.unparse(default)}" if default else "")

    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults
    found = list(map(written, given.args, defaults))
    if given.vararg or given.kwonlyargs:
        found.append("*" + (written(given.vararg) if given.vararg else ""))
    found += map(written, given.kwonlyargs, given.kw_defaults)
    if given.kwarg:
        found.append("**" + written(given.kwarg))
    return [one.replace("'", '"') for one in found if one not in ("self", "cls")]


def signature(name: str, function: ast.FunctionDef, *, wrap: bool = True) -> str:
    listed, result = parameters(function), ""
    if function.returns and function.name != "__init__":
        result = " -> " + ast.unparse(function.returns).replace("'", "")
    line = f"{name}({', '.join(listed)}){result}"
    if len(line) <= _LONGEST_SIGNATURE or not wrap:
        return line
    return "\n".join([f"{name}(", *(f"    {one}," for one in listed), f"){result}"])


def code(text: str, language: str = "py") -> str:
    """Not `python`, since the tests of the docs run such blocks."""
    return f"```{language}\n{text}\n```"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], rule: str = "---") -> str:
    rules = ["---", *[rule] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rules, *rows))


def prose(text: str) -> str:
    """On one line, with links to the pages that it names, and no accidental markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    for at in range(0, len(parts), 2):
        plain = re.sub(r"[*|]", r"\\\g<0>", parts[at]).replace("<", "&lt;")
        plain = re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](\1)", plain)
        parts[at] = re.sub(r"(?<![\w-])--(method \w+|[a-z][a-z-]*)", r"`\g<0>`", plain)
    return "".join(parts)


def markdown(doc: str) -> list[str]:
    """The blocks of a docstring in Google's style."""
    blocks = []
    for paragraph in filter(None, doc.split("\n\n")):
        first, _, rest = paragraph.partition("\n")
        section = first.removesuffix(":")
        if section in SECTIONS:
            blocks.append(table([SECTIONS[section], "Meaning"], _entries(textwrap.dedent(rest))))
        elif section == "Returns":
            blocks.append(f"**Returns:** {prose(rest)}")
        elif paragraph.startswith("    "):
            blocks.append(code(textwrap.dedent(paragraph), "text"))
        else:
            blocks.append(prose(paragraph))
    return blocks


def _entries(section: str) -> Iterator[list[str]]:
    for entry in re.split(r"\n(?=\S)", section):
        names, meaning = entry.split(":", 1)
        yield [", ".join(f"`{name}`" for name in names.split(", ")), prose(meaning)]
