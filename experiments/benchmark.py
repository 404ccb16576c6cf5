"""Times fairshift against other simulators on the same work and cores, and prints Markdown."""

import argparse
import json
import multiprocessing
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
from fairshift.settings import FORMAT_2
from fairshift.sites.splits import Part

WORK = {"data": "adult", "clients": 100, "partition": "iid", "batch_size": 32, "local_steps": 10}
PLAIN = {"bins": 0, "server_optimizer": "average"}
PUBLISHED = {"gap_scope": "site"}
"""The form of WFDS that the other contenders implement."""
STACKED, FLOWER = "fairshift, stacked", "fairshift, Flower"
SCALING_ROWS = 50


def write_rows(folder, plan):
    """The other simulators get the same clients' training rows, already encoded."""
    rows = EncodedRows(plan)
    inputs, labels, groups, sites = rows.take(0, [Part.TRAIN])
    columns = {"labels": labels.astype(np.float32), "groups": groups.astype(np.float32)}
    np.savez(folder / "rows.npz", sizes=np.bincount(sites), inputs=inputs, **columns)
    settings = plan.flat() | {"numbers": len(rows.encodings[0].numeric)}
    (folder / "settings.json").write_text(json.dumps(settings))


def measure(contender, settings, python=sys.executable, checkout=None):
    """Seconds until the first round ends, the median of the later rounds, and peak memory."""
    plan = resolve(settings)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        later = {*FORMAT_2, *PUBLISHED} if checkout else set()
        known = {key: own for key, own in plan.flat().items() if key not in later}
        (folder / "plan.json").write_text(json.dumps(known))
        if not contender.startswith("fairshift"):
            write_rows(folder, plan)
        began = time.time()
        root = checkout or Path(__file__).parents[1]
        command = [python, root / "experiments/contenders/run.py", contender, folder]
        environment = os.environ | {"PYTHONPATH": str(root)}
        process = subprocess.Popen(command, stdout=sys.stderr, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{contender} failed")
        ends = json.loads((folder / "ends.json").read_text())
    return ends[0] - began, statistics.median(np.diff(ends)), usage.ru_maxrss * 1024 / 1e9


def race(title, settings, rivals, pythons):
    """The first compiled run starts from an empty cache, and the second finds its code there."""
    ours = WORK | settings | {"rounds": 40}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        times = {"stacked, compiling": measure(STACKED, ours | {"compile": True})}
        best = times["stacked, compiled before"] = measure(STACKED, ours | {"compile": True})
    times["stacked, uncompiled"] = measure(STACKED, ours)
    for rival in rivals:
        rounds = {"rounds": 20 if rival == FLOWER else 6}
        times[rival] = measure(rival, ours | rounds, pythons.get(rival, sys.executable))
    rows = [
        [name, f"{start:.1f}", f"{each:.3f}", f"{each / best[1]:.1f}"]
        for name, (start, each, _) in times.items()
    ]
    show(title, ["Simulator", "To the first round's end (s)", "A round (s)", "× compiled"], rows)


def against_earlier(before):
    """In turns, since the machine's own speed drifts."""
    settings = WORK | {"method": "fedavg", "rounds": 40}
    turns = [
        [measure(STACKED, settings, checkout=one)[1] for one in (None, before)] for _ in range(3)
    ]
    now, then = np.median(turns, axis=0)
    row = [f"{now:.3f}", f"{then:.3f}", f"{then / now:.2f}"]
    show("FedAvg with the default model, uncompiled", ["A round (s)", "In --before", "×"], [row])


def scaling(before):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for clients in (1_000, 10_000, 100_000):
            path = Path(folder) / "resampled.parquet"
            # A child's peak of memory starts from its parent's, so the parent holds no rows.
            writer = multiprocessing.Process(target=resample, args=(path, clients))
            writer.start()
            writer.join()
            own = {"data": str(path), "clients": clients, "rounds": 2 + 20_000 // clients}
            settings = resolve(WORK | PLAIN | PUBLISHED).flat() | own | {"min_category_count": 1}
            for name, checkout in {"": None, " in --before": before}.items():
                if not name or (checkout and clients == 10_000):
                    start, each, memory = measure(STACKED, settings, checkout=checkout)
                    figures = start, each, 1000 * each / clients, memory
                    rows.append([f"{clients:,}{name}", *(f"{one:.2f}" for one in figures)])
    columns = ["Clients", "To the first round's end (s)", "A round (s)", "A client (ms)", "Peak GB"]
    show(f"WFDS, stacked, on clients of {SCALING_ROWS} rows drawn from Adult", columns, rows)


def resample(path, clients):
    adult.read().sample(clients * SCALING_ROWS, replace=True, random_state=0).to_parquet(path)


def acs(files):
    start, each, memory = measure(STACKED, ACS | PUBLISHED | {"data": files})
    columns = ["States", "To the first round's end (s)", "A round (s)", "Peak GB"]
    row = [str(len(files)), f"{start:.1f}", f"{each:.3f}", f"{memory:.2f}"]
    show("WFDS, stacked, on ACS income", columns, [row])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pfl-python", help="a Python that has pfl and torch")
    parser.add_argument("--acs", nargs="+", help="a file for each state")
    parser.add_argument("--before", type=Path, help="a checkout of release 0.2, to compare with")
    options = parser.parse_args()
    pythons = {"pfl": options.pfl_python} if options.pfl_python else {}
    race("WFDS", PLAIN | PUBLISHED, ["PyTorch loop", "stock Flower and Ray", FLOWER], pythons)
    race("FedAvg", PLAIN | {"method": "fedavg"}, ["PyTorch loop", *pythons], pythons)
    race("WFDS, with the default model", PUBLISHED, [], pythons)
    if options.before:
        against_earlier(options.before)
    scaling(options.before)
    if options.acs:
        acs(options.acs)
