"""Runs exported files as a server would, in a process that has neither torch nor fairshift.

It reads [[file, records], ...] as JSON, and prints each file's scores and predictions.
"""

import json
import sys

sys.modules |= dict.fromkeys(["torch", "fairshift", "pandas", "onnx"])

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402


def serve(file, records):
    session = onnxruntime.InferenceSession(file)
    feed = {}
    for one in json.loads(session.get_modelmeta().custom_metadata_map["inputs"]):
        cells = [record[one["column"]] for record in records]
        if one["type"] == "double":
            feed[one["name"]] = np.array(cells, float)
        else:
            feed[one["name"]] = np.array(["" if c is None else str(c) for c in cells], object)
    together = session.run(["score", "prediction"], feed)
    alone = session.run(["score", "prediction"], {name: own[:1] for name, own in feed.items()})
    np.testing.assert_allclose(alone[0], together[0][:1], atol=1e-6)
    return [output.tolist() for output in together]


if __name__ == "__main__":
    print(json.dumps([serve(*job) for job in json.load(sys.stdin)]))
