"""A backbone's model beside tuned logistic regression, on each NIH finding with 100 positives.

Both get the same features and test rows. It prints Markdown.
"""

import argparse

import numpy as np
import pandas as pd
from encoded import EncodedRows, show
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.sites.splits import Part

ROLES = {"image": "path", "backbone": "resnet18", "sensitive": "sex", "subject": "patient"}
METHODS = "wfds", "fedavg"
FEWEST_POSITIVES = 100


def logistic_auroc(plan):
    """The penalty is chosen on the validation rows."""
    rows = EncodedRows(plan)
    train, validation, test = (
        rows.take(0, [part])[:2] for part in (Part.TRAIN, Part.VALIDATION, Part.TEST)
    )

    def auroc(model, inputs, labels):
        return roc_auc_score(labels, model.decision_function(inputs))

    models = [LogisticRegression(C=c, max_iter=2000).fit(*train) for c in np.logspace(-3, 1, 9)]
    return auroc(max(models, key=lambda model: auroc(model, *validation)), *test)


def aurocs(manifest, label, seed):
    shared = ROLES | {"data": manifest, "label": label, "clients": 5, "seed": seed}
    plans = [resolve(shared | {"method": method, "engine": "stacked"}) for method in METHODS]
    return [
        *(workflow.results_of(plan)["test"]["auroc"] for plan in plans),
        logistic_auroc(plans[0]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", help="the file that `fairshift data manifest nih` writes")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    positives = pd.read_csv(options.manifest).loc[:, "atelectasis":].sum()
    means = {
        label: np.mean([aurocs(options.manifest, label, seed) for seed in range(options.seeds)], 0)
        for label in positives.index[positives >= FEWEST_POSITIVES]
    }
    means["Mean"] = np.mean(list(means.values()), 0)
    rows = [[label, *(f"{one:.3f}" for one in own)] for label, own in means.items()]
    show(f"Test AUROC, over {options.seeds} seeds", ["Finding", *METHODS, "Logistic"], rows)
