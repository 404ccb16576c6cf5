"""What the scripts that run other libraries share: fairshift's own rows, and a way to print."""

import numpy as np
import torch

from fairshift.models.layers import Inputs
from fairshift.pipeline import train as workflow
from fairshift.results.summary import Table
from fairshift.studies.markup import markdown

ACS = {
    "label": "PINCP",
    "positive": "True",
    "sensitive": "SEX",
    "categorical": ["COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "RAC1P"],
}


class EncodedRows:
    def __init__(self, plan):
        aggregator = workflow.in_this_process(plan)
        self._setup = workflow.check(aggregator, plan, final_fit=False)
        self._rows = workflow.pooled_rows(aggregator, self._setup)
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
