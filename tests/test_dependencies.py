"""pyproject.toml declares what the package imports. `make test-lowest` tries the floors."""

import ast
import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
DECLARED = list(map(Requirement, PROJECT["dependencies"]))
DISTRIBUTIONS = {"PIL": "pillow", "ray": "flwr", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def imported():
    for path in (CHECKOUT / "fairshift").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_the_dependencies_are_what_is_imported():
    modules = set(imported()) - sys.stdlib_module_names - {"fairshift"}
    needed = {DISTRIBUTIONS.get(name, name.replace("_", "-")) for name in modules}
    extras = {name: own for name, own in PROJECT["optional-dependencies"].items() if name != "dev"}
    optional = {Requirement(one).name for own in extras.values() for one in own}
    assert needed - optional == {one.name for one in DECLARED}


def test_every_dependency_has_a_floor():
    for one in DECLARED:
        assert {">=", "=="} & {clause.operator for clause in one.specifier}, one.name
