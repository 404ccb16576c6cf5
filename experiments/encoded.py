"""What the scripts that run other libraries share: fairshift's own rows, and a way to print."""

import numpy as np
import torch

from fairshift import pipeline
from fairshift.engines.stacked import StackedEngine
from fairshift.models.layers import Inputs
from fairshift.results.summary import Table
from fairshift.sites.loading import load_sites
from fairshift.studies.markup import markdown

ACS = {
    "label": "PINCP",
    "positive": "True",
    "sensitive": "SEX",
    "categorical": ["COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "RAC1P"],
}


class EncodedRows:
    def __init__(self, plan):
        host = StackedEngine(plan, load_sites(plan.settings))
        self._setup = pipeline.check(host, plan, final_fit=False)
        self._rows = host.worker(self._setup.shared_encoding).rows
        self.encodings = self._setup.shared_encoding.encodings

    def take(self, fold, parts):
        """One-hot inputs, labels, groups, and the number of each row's site."""
        chosen, owners = self._rows.select(fold, self._setup.sites, parts)
        values, codes = self._rows.features.take(chosen)
        inputs = Inputs(torch.tensor(values).float(), torch.tensor(codes).long())
        groups, labels = np.divmod(self._rows.cells[chosen], 2)
        dense = inputs.dense(self.encodings[fold].slots).values.numpy()
        return dense, labels, groups, owners // len(parts)


def show(title, columns, rows):
    print(markdown(Table(title=title, columns=columns, keys=1, rows=rows, notes=[])), flush=True)
