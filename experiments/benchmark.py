"""Times fairshift against other simulators on the same work and cores, and prints Markdown."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from encoded import ACS, EncodedRows, show

from fairshift.datasets import adult
from fairshift.plan import resolve
from fairshift.sites.splits import Part

WORK = {"data": "adult", "clients": 100, "partition": "iid", "batch_size": 32, "local_steps": 10}
STACKED = "fairshift, stacked"
SCALING_ROWS = 50


def write_rows(folder, plan):
    """The other simulators get the same clients' training rows, already encoded."""
    rows = EncodedRows(plan)
    inputs, labels, groups, sites = rows.take(0, [Part.TRAIN])
    columns = {"labels": labels.astype(np.float32), "groups": groups.astype(np.float32)}
    np.savez(folder / "rows.npz", sizes=np.bincount(sites), inputs=inputs, **columns)
    settings = plan.flat() | {"numbers": len(rows.encodings[0].numeric)}
    (folder / "settings.json").write_text(json.dumps(settings))


def measure(contender, settings, python=sys.executable):
    """Seconds until the first round ends, the median of the later rounds, and peak memory."""
    plan = resolve(settings)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "plan.json").write_text(json.dumps(plan.flat()))
        if not contender.startswith("fairshift"):
            write_rows(folder, plan)
        began = time.time()
        command = [python, Path(__file__).parent / "contenders/run.py", contender, folder]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
        if status:
            sys.exit(f"{contender} failed")
        ends = json.loads((folder / "ends.json").read_text())
    return ends[0] - began, statistics.median(np.diff(ends)), usage.ru_maxrss * 1024 / 1e9


def race(title, settings, rivals, pythons):
    ours = measure(STACKED, WORK | settings | {"rounds": 40})
    times = {STACKED: ours}
    for rival in rivals:
        times[rival] = measure(
            rival, WORK | settings | {"rounds": 8}, pythons.get(rival, sys.executable)
        )
    rows = [
        [name, f"{start:.1f}", f"{each:.3f}", f"{each / ours[1]:.1f}"]
        for name, (start, each, _) in times.items()
    ]
    show(title, ["Simulator", "To the first round's end (s)", "A round (s)", "× stacked"], rows)


def scaling():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for clients in (100, 1_000, 10_000):
            path = Path(folder) / "resampled.parquet"
            adult.read().sample(clients * SCALING_ROWS, replace=True, random_state=0).to_parquet(
                path
            )
            own = {"data": str(path), "clients": clients, "rounds": 4 + 3_000 // clients}
            start, each, memory = measure(
                STACKED, resolve(WORK).flat() | own | {"min_category_count": 1}
            )
            figures = f"{start:.1f}", f"{each:.3f}", f"{1000 * each / clients:.2f}", f"{memory:.2f}"
            rows.append([f"{clients:,}", *figures])
    columns = ["Clients", "To the first round's end (s)", "A round (s)", "A client (ms)", "Peak GB"]
    show(f"WFDS, stacked, on clients of {SCALING_ROWS} rows drawn from Adult", columns, rows)


def acs(files):
    start, each, memory = measure(STACKED, ACS | {"data": files})
    columns = ["States", "To the first round's end (s)", "A round (s)", "Peak GB"]
    row = [str(len(files)), f"{start:.1f}", f"{each:.3f}", f"{memory:.2f}"]
    show("WFDS, stacked, on ACS income", columns, [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pfl-python", help="a Python that has pfl and torch")
    parser.add_argument("--acs", nargs="+", help="a file for each state")
    options = parser.parse_args()
    pythons = {"pfl": options.pfl_python} if options.pfl_python else {}
    through_flower = ["fairshift, Flower", "fairshift, Flower, a node a client"]
    race("WFDS", {}, ["PyTorch loop", "stock Flower and Ray", *through_flower], pythons)
    on_representation = {"smoothing_layer": "representation"}
    race("WFDS, smoothing the representation", on_representation, ["PyTorch loop"], pythons)
    race("FedAvg", {"method": "fedavg"}, ["PyTorch loop", *pythons], pythons)
    scaling()
    if options.acs:
        acs(options.acs)
