"""Times `fairshift train` with no arguments, from start to exit, against an earlier checkout.

git worktree add ../before 0535b71
python experiments/whole_command.py --before ../before
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NOW = Path(__file__).resolve().parents[1]
_HOOK = """
import sys

class Noting:
    def find_spec(name, path=None, target=None):
        if name == "fairshift.errors":
            with open({notes!r}, "a") as notes:
                notes.write(path[0] + "\\n")

sys.meta_path.insert(0, Noting)
"""


def seconds(checkout: Path, *, checking: bool = False) -> float:
    """With `checking`, it makes sure that every process imports fairshift from the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        notes, paths = Path(folder, "imported"), [str(checkout)]
        if checking:
            Path(folder, "hook").mkdir()
            Path(folder, "hook/sitecustomize.py").write_text(_HOOK.format(notes=str(notes)))
            paths.append(f"{folder}/hook")
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
        command, began = [sys.executable, "-m", "fairshift", "train"], time.perf_counter()
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
        elapsed = time.perf_counter() - began
        if checking:
            imported = notes.read_text().splitlines()
            if set(imported) != {str(checkout / "fairshift")}:
                sys.exit(f"The run of {checkout} imported {sorted(set(imported))}.")
            print(f"{len(imported)} processes imported fairshift from {checkout}.", flush=True)
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    checkouts = arguments.before.resolve(), NOW
    for checkout in checkouts:  # These runs also fill the caches, and are not counted.
        seconds(checkout, checking=True)
    times = []
    for _ in range(arguments.repeats):
        times.append([seconds(checkout) for checkout in checkouts])
        print("Before {:.1f} s, now {:.1f} s".format(*times[-1]), flush=True)
    before, now = map(statistics.median, zip(*times, strict=True))
    print(f"Medians: before {before:.1f} s, now {now:.1f} s, {before / now:.2f} times as fast")


if __name__ == "__main__":
    main()
