"""What --secure changes on Adult over five sites: the figures, the exchanges and a round's time.

With --deployed it times rounds on a federation of real processes on this machine.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from fairshift.datasets.presets import PRESETS
from fairshift.engines.processes import Processes, free_port
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.server.network import NetworkTrainer

SITES = 5
METHODS = {"wfds": None, "fedavg": None, "rule": "dp=0.02", "constrained": "dp=0.02"}
FIGURES = "accuracy", "auroc", "demographic_parity_gap"
SEEDS, ROUNDS_TIMED = range(3), 30


def plans(method: str, seed: int = 0) -> list:
    settings = {"data": "adult", "clients": SITES, "engine": "stacked", "seed": seed}
    settings |= {"method": method} | ({"budget": METHODS[method]} if METHODS[method] else {})
    settings |= {"gap_scope": "site"} if method == "wfds" else {}
    return [resolve(settings | {"secure": secure}) for secure in (False, True)]


def largest_differences(method: str) -> list[float]:
    pairs = [[workflow.results_of(plan)["test"] for plan in plans(method, seed)] for seed in SEEDS]
    return [max(abs(plain[name] - secure[name]) for plain, secure in pairs) for name in FIGURES]


def seconds_a_round(method: str) -> list[float]:
    """CPU time, plain and secure by turns, so that a busy machine slows both alike."""
    runs = []
    for plan in plans(method):
        setup = workflow.check(aggregator := workflow.in_this_process(plan), plan)
        aggregator.connection.share(setup.shared_encoding)
        runs.append((aggregator, *NetworkTrainer(aggregator, plan, setup).fits, []))
    for _ in range(ROUNDS_TIMED):
        for aggregator, fit, seconds in runs:
            began = time.process_time()
            fit.absorb(*aggregator.sum([fit.training_request()]))
            seconds.append(time.process_time() - began)
    return [statistics.median(seconds) for *_, seconds in runs]


def deployed(home: Path) -> None:
    rows, files = PRESETS["adult"].read(), [f"site-{at}.csv" for at in range(SITES)]
    for at, file in enumerate(files):
        rows[at::SITES].to_csv(home / file, index=False)
    roles = [
        f"--{key}={PRESETS['adult'].settings[key]}" for key in ("label", "positive", "sensitive")
    ]
    folders = [home / "federation/sites" / Path(file).stem for file in files]
    with Processes() as processes, (home / "log").open("wb") as log:

        def deploy(*words: object, output=log) -> None:
            command = ["fairshift", "deploy", *map(str, words)]
            if processes.start(command, output, home).wait():
                raise SystemExit((home / "log").read_text())

        deploy("init", *files, *roles, "--rounds", 12, "--port", free_port())
        with (home / "cards").open("wb") as cards:
            for folder in folders:
                deploy("key", folder, output=cards)
        for folder in folders:
            deploy("pin", folder, "cards")
        server = processes.start(["fairshift", "deploy", "up"], log, home)
        while "Ctrl-C" not in (home / "log").read_text() and server.poll() is None:
            time.sleep(1)
        for at, flag in enumerate(["--no-secure", "--secure", "--secure", "--no-secure"]):
            before = _exchanges(home)
            deploy("run", flag, "--out", at)
            lines = (home / f"{at}/history.jsonl").read_text().splitlines()[1:]
            seconds = statistics.mean(json.loads(line)["seconds"] for line in lines)
            print(f"{flag}: {_exchanges(home) - before} exchanges, {seconds:.2f} s a round")


def _exchanges(home: Path) -> int:
    return (home / "federation/logs/site-site-0.log").read_text().count("Receiving:")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deployed", action="store_true")
    if parser.parse_args().deployed:
        with tempfile.TemporaryDirectory() as folder:
            deployed(Path(folder))
    else:
        print("| Method | Accuracy | AUROC | DP gap | A round, ms | With masks |")
        for method in METHODS:
            (plain, secure), differences = seconds_a_round(method), largest_differences(method)
            cells = [*(f"{one:.4f}" for one in differences), f"{1000 * plain:.0f}"]
            print(f"| `{method}` | {' | '.join(cells)} | {secure / plain - 1:+.0%} |", flush=True)
