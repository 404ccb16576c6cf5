"""The cost of `adapt` and `repair` on a million rows, beside that of `predict` on the same file.

Each command is a process of its own, and is timed from its start.
"""

import argparse
import os
import subprocess
import sys
import tempfile

import numpy as np

from fairshift.datasets.adult import read

LABELLED = "--label income --positive >50K"
REPAIR = "repair own.csv --score score --sensitive sex"
CASES = {
    "predict run rows.csv --out scored.csv": [
        "adapt run rows.csv --set label=null --confidence 0.95",
        "adapt run rows.csv --budget eo=0.05",
    ],
    "predict repaired own.csv --out decided.csv": [
        f"{REPAIR} --budget dp=0.02 --confidence 0.95",
        f"{REPAIR} --budget eo=0.05 {LABELLED}",
    ],
}


def cost(command: str) -> tuple[float, float]:
    """Seconds of CPU, and the peak of memory in MB."""
    words = [sys.executable, "-m", "fairshift", *command.split()]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"fairshift {command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def write_files(count: int) -> None:
    """Adult's rows, drawn again and moved a little, so that few scores are equal."""
    random = np.random.default_rng(0)
    rows = read().sample(count, replace=True, random_state=0)
    rows["age"] = (rows["age"].astype(float) + random.random(count)).round(2)
    rows.to_csv("rows.csv", index=False)
    logits = 2 * (rows["income"] == ">50K") + (rows["sex"] == "Male") + random.normal(-2, 1, count)
    rows[["sex", "income"]].assign(score=1 / (1 + np.exp(-logits))).to_csv("own.csv", index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # A child's peak of memory starts from its parent's, so the parent holds no rows.
        if not (child := os.fork()):
            write_files(parser.parse_args().rows)
            os._exit(0)
        os.waitpid(child, 0)
        cost("train adult --method rule --budget dp=0.02 --engine stacked --out run")
        cost(f"{REPAIR} --budget dp=0.02 --out repaired")
        for reference, commands in CASES.items():
            seconds, memory = cost(reference)
            print(f"{seconds:5.1f} s {memory:5.0f} MB  {reference}", flush=True)
            for command in commands:
                own_seconds, own_memory = cost(command)
                print(
                    f"{own_seconds / seconds:5.2f} x {own_memory / memory:5.2f} x   {command}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
