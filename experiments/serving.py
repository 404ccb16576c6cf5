"""The time to score one row of Adult: by `Run.predict`, by onnxruntime, and by another release.

    python experiments/serving.py --earlier PATH

PATH is a checkout of that release. It trains the model, which all three then serve. They take
turns, so that a busy machine slows them alike. Every call gets a row that it has not seen.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TURNS, ROWS_IN_A_TURN = 10, 10
MODEL = {"method": "rule", "budget": "dp=0.02", "engine": "stacked", "rounds": 5}


def work(way: str, folder: Path) -> None:
    """Times a turn for each line that it reads, and prints the seconds."""
    import fairshift
    from fairshift.datasets.presets import PRESETS

    if not (folder / "run").exists():
        fairshift.train("adult", out=folder / "run", **MODEL)
    run, table = fairshift.load(folder / "run"), PRESETS["adult"].read()
    table = table.head((TURNS + 1) * ROWS_IN_A_TURN)
    table = table.astype({one.name: int for one in run._model.encoding.numeric})
    rows, serve = [table[at : at + 1] for at in range(len(table))], run.predict
    if way == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(fairshift.export(run, folder / "model.onnx"))
        inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
        types = {"double": float, "string": object}
        rows = table.to_dict("records")

        def serve(record):
            feed = {
                one["name"]: np.array([record[one["column"]]], types[one["type"]]) for one in inputs
            }
            return session.run(None, feed)

    for _ in sys.stdin:
        seconds = []
        for _ in range(ROWS_IN_A_TURN):
            row, began = rows.pop(), time.perf_counter()
            serve(row)
            seconds.append(time.perf_counter() - began)
        print(json.dumps(seconds), flush=True)


def turn(worker: subprocess.Popen) -> list[float]:
    print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", type=Path, required=True)
    here = Path(__file__).parents[1].absolute()
    sources = {
        "earlier": parser.parse_args().earlier.absolute(),
        "predict": here,
        "onnxruntime": here,
    }
    with tempfile.TemporaryDirectory() as folder:
        workers = {}
        for way, source in sources.items():
            workers[way] = subprocess.Popen(
                [sys.executable, Path(__file__).absolute(), "work", way, folder],
                env=os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            turn(workers[way])  # To warm up.
        seconds = np.array([list(map(turn, workers.values())) for _ in range(TURNS)])
        for worker in workers.values():
            worker.communicate()
        print(f"The exported file has {Path(folder, 'model.onnx').stat().st_size / 1000:.0f} kB.")
    medians = np.median(seconds, axis=(0, 2))
    for way, median in zip(workers, medians, strict=True):
        print(f"{way:12} {1000 * median:7.2f} ms a row, {medians[0] / median:6.1f} times as fast")


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        work(sys.argv[2], Path(sys.argv[3]))
    else:
        main()
