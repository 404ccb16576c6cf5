"""Trains on a folder of more rows than one process may hold, on a Ray cluster of two nodes.

Both nodes start on this machine. Every Python process writes down the rows that Arrow reads for it,
so the table shows who held how many without taking fairshift's word for it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from fairshift.engines.processes import Processes, free_port

_HOOK = """
import os, sys
from importlib.machinery import PathFinder

def noting(read):
    def read_table(*arguments, **options):
        table = read(*arguments, **options)
        with open({notes!r}, "a") as notes:
            notes.write(f"{{os.getpid()}} {{table.num_rows}}\\n")
        return table
    return read_table

class Finder:
    def find_spec(name, path=None, target=None):
        if name == "pyarrow.parquet":
            spec = PathFinder.find_spec(name, path)
            load = spec.loader.exec_module
            def exec_module(module):
                load(module)
                module.read_table = noting(module.read_table)
            spec.loader.exec_module = exec_module
            return spec

sys.meta_path.insert(0, Finder)
"""
_CLUSTER = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}


def write_sites(folder: Path, files: int, rows: int) -> None:
    folder.mkdir()
    for site in range(files):
        random = np.random.default_rng(site)
        group, skill = random.integers(2, size=rows), random.normal(site / files - 0.5, size=rows)
        years = random.poisson(10 + 3 * group)
        columns = {
            "skill": skill.round(2),
            "years": years,
            "sex": np.array(["f", "m"])[group],
            "hired": (random.logistic(size=rows) < 2 * skill + 0.3 * (years - 12)).astype(np.int8),
        }
        pd.DataFrame(columns).to_parquet(folder / f"site-{site:03}.parquet")


def start_node(cluster: Processes, name: str, *options: str) -> psutil.Process:
    command = ["ray", "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    command += ["--object-store-memory=200000000", "--disable-usage-stats", *options]
    with (log := cluster.home / f"{name}.log").open("wb") as output:
        node = cluster.start(command, output, **_CLUSTER)
    while "Ray runtime started" not in log.read_text():
        if node.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.2)
    return psutil.Process(node.pid)


def watch(training: subprocess.Popen[bytes], roots: dict[str, psutil.Process]) -> pd.DataFrame:
    """By process: where it ran, its name, its CPU seconds and its peak memory."""
    seen: dict[int, dict[str, object]] = {}
    while training.poll() is None:
        for place, root in roots.items():
            with suppress(psutil.Error, OSError, IndexError):
                for one in (root, *root.children(recursive=True)):
                    status = Path(f"/proc/{one.pid}/status").read_text()
                    seen[one.pid] = {
                        "where": place,
                        "process": one.name().split(".")[0],
                        "CPU seconds": round(sum(one.cpu_times()[:2])),
                        "peak MB": int(status.split("VmHWM:")[1].split()[0]) // 1000,
                    }
        time.sleep(1)
    return pd.DataFrame.from_dict(seen, orient="index")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=160)
    parser.add_argument("--rows", type=int, default=100_000, help="in each file")
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        write_sites(folder / "sites", given.files, given.rows)
        (folder / "sitecustomize.py").write_text(_HOOK.format(notes=str(folder / "read")))
        paths = filter(None, [name, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"], address = os.pathsep.join(paths), f"127.0.0.1:{port}"
        command = [sys.executable, "-m", "fairshift", "train", "sites", "--label", "hired"]
        command += ["--sensitive", "sex", "--rounds", str(given.rounds), "--out", "run"]
        with Processes() as cluster:
            head = "--head", f"--port={port}", "--include-dashboard=false"
            roots = {
                "node 1": start_node(cluster, "head", *head),
                "node 2": start_node(cluster, "other", f"--address={address}"),
            }
            environment = cluster.environment | _CLUSTER | {"RAY_ADDRESS": address}
            began = time.perf_counter()
            with subprocess.Popen(command, cwd=folder, env=environment) as training:
                table = watch(training, roots | {"command": psutil.Process(training.pid)})
            print(f"Exit status {training.returncode}, after {time.perf_counter() - began:.0f} s")
        notes = pd.read_csv(folder / "read", sep=" ", names=["pid", "rows"])
    rows = notes.groupby("pid")["rows"].sum()
    table["rows"] = rows.reindex(table.index, fill_value=0)
    print(table[(table["rows"] > 0) | (table["peak MB"] > 150)].to_string(index=False))
    shares = ", ".join(f"{own / (given.files * given.rows):.0%}" for own in rows)
    print(f"The shares of the rows, of every process that read any: {shares}")
    sys.exit(training.returncode)


if __name__ == "__main__":
    main()
