"""Run these first when Flower's version changes."""

import ast
import pkgutil
from pathlib import Path

import fairshift

PACKAGE = Path(fairshift.__file__).parent
PRIVATE = PACKAGE / "deploy" / "flower_private.py"
PUBLIC = {"flwr.app", "flwr.clientapp", "flwr.serverapp", "flwr.common", "flwr.simulation"}
MEMBERS = {
    "flwr.supercore.control:ControlHttpClient": "from_server_address ListNodes RegisterNode "
    "UnregisterNode ListRuns StartRun StopRun StreamLogs",
    "flwr.supercore.runtime:RuntimeHttpClient": "AcquireTask PullObject",
    "flwr.supercore.constant:TaskType": "CLIENT_APP",
    "flwr.common.constant:SubStatus": "COMPLETED FAILED",
}


def flowers_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("flwr"):
            yield from (f"{node.module}:{alias.name}" for alias in node.names)


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def test_no_private_name_has_moved():
    names = list(flowers_names(PRIVATE))
    names += [f"{owner}.{name}" for owner, own in MEMBERS.items() for name in own.split()]
    assert [name for name in names if not exists(name)] == []


def test_every_other_module_takes_only_public_names():
    for path in set(PACKAGE.rglob("*.py")) - {PRIVATE}:
        for module, name in (found.split(":") for found in flowers_names(path)):
            assert module in PUBLIC, (path, module)
            assert name in [*pkgutil.resolve_name(module).__all__, "strategy"], (path, name)
