"""CPU time and peak memory of `audit` and `predict` as the rows grow: python experiments/scaling.py

Each command runs in a process of its own, start-up included, on a made-up CSV of 12 columns.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROLES = ["--label", "repaid", "--sensitive", "group", "--site", "branch"]


def write_table(path: Path, rows: int) -> None:
    """Four columns have a new value in almost every row, which is the reader's slowest case."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    rating = random.normal(size=rows)
    risk = 1 / (1 + np.exp(-2 * rating))
    table = {
        "id": np.arange(rows),
        "rating": rating.round(6),
        "income": random.lognormal(10.5, 0.6, rows).round(2),
        "age": random.integers(18, 90, rows),
        "hours": random.integers(0, 80, rows),
        "job": np.char.add("job ", random.integers(20, size=rows).astype(str)),
        "degree": random.choice(["none", "college", "master"], rows),
        "owner": random.choice(["yes", "no", ""], rows),
        "group": random.choice(list("abcd"), rows),
        "branch": random.integers(10, size=rows),
        "risk": risk,
        "repaid": np.where(random.random(rows) < risk, "yes", "no"),
    }
    pd.DataFrame(table).to_csv(path, index=False)


def make_table(folder: Path, rows: int) -> Path:
    """In another process, because a child's peak memory starts from its parent's."""
    path = folder / f"{rows}.csv"
    writer = multiprocessing.Process(target=write_table, args=(path, rows))
    writer.start()
    writer.join()
    return path


def cost(*arguments: str | Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one fairshift command."""
    command = [sys.executable, "-m", "fairshift", *map(str, arguments), "--overwrite"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        quick = ["--drop", "risk", "--engine", "stacked", "--rounds", "2"]
        cost("train", make_table(folder, 20_000), *ROLES, *quick, "--out", folder / "run")
        print(
            "| Command | Rows | File, MB | CPU seconds | Peak memory, MB |\n|---|--:|--:|--:|--:|"
        )
        tables = {rows: make_table(folder, rows) for rows in options.rows}
        for verb, *rest in (
            ["audit", *ROLES, "--score", "risk", "--out", folder / "audit"],
            ["predict", folder / "run", "--out", folder / "scored.csv"],
        ):
            for rows, table in tables.items():
                seconds, memory = min(cost(verb, *rest, table) for _ in range(options.repeats))
                size = table.stat().st_size / 1e6
                print(f"| `{verb}` | {rows:,} | {size:.1f} | {seconds:.1f} | {memory:,.0f} |")


if __name__ == "__main__":
    main()
