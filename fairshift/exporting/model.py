"""A saved model as one graph, from raw columns to scores and predictions."""

import json
from functools import reduce
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from fairshift.errors import InputError
from fairshift.exporting.columns import CLEANING, Columns
from fairshift.exporting.deciding import Attribute, group_positions, margins
from fairshift.exporting.encoding import encode
from fairshift.exporting.graph import DOUBLE, STRING, WHOLE, Value
from fairshift.runs.deciding import Decider
from fairshift.runs.predictions import PREDICTION, SCORE
from fairshift.runs.saved_model import SavedModel
from fairshift.tables.columns import key


def as_onnx(model: SavedModel, folder: Path) -> onnx.ModelProto:
    _require_exportable(model)
    decider = Decider(model)
    attributes = [Attribute.of(spec, model.groups) for spec in decider.group_columns]
    site = _site(model, attributes)
    columns = _columns(model, [*attributes, *filter(None, [site])])
    graph = columns.graph

    scores, memberships = _score(columns, folder, estimate_group=decider.estimates_group)
    groups = group_positions(columns, attributes, model.groups) if attributes else None
    owners = site.positions(columns, model.sites) if site else None
    margin = margins(columns, decider.rules, owners, scores, groups, memberships)
    selected = graph("Cast", graph("GreaterOrEqual", margin, 0.0), to=WHOLE)

    refused = reduce(
        lambda some, more: graph("Or", some, more), columns.unreadable, graph("IsNaN", scores)
    )
    texts = np.array([*model.label_names, ""], object)
    predictions = graph("Gather", texts, graph("Where", refused, 2, selected))
    inputs = list(columns.inputs.values())
    exported = graph.finished(
        {one.name: DOUBLE if one.type == "double" else STRING for one in inputs},
        {
            SCORE: (graph("Where", refused, np.nan, scores), DOUBLE),
            PREDICTION: (predictions, STRING),
        },
    )
    exported.producer_name, exported.producer_version = "fairshift", metadata.version("fairshift")
    described = {
        "inputs": json.dumps([one.model_dump() for one in inputs], ensure_ascii=False),
        "predictions": json.dumps(model.label_names, ensure_ascii=False),
        "cleaning": CLEANING,
    }
    onnx.helper.set_model_props(exported, described)
    onnx.checker.check_model(exported)
    return exported


def _require_exportable(model: SavedModel) -> None:
    if model.image:
        raise InputError(
            f"This model reads images, from the column '{model.image}', and an exported file takes "
            "a table's columns only. Serve it with `fairshift predict`."
        )
    if model.lottery:
        raise InputError(
            f"This rule splits ties by a lottery on '{model.lottery.column}', whose hash an "
            "exported file cannot compute. Serve it with `fairshift predict`, or fit a rule "
            "without --lottery."
        )


def _site(model: SavedModel, attributes: list[Attribute]) -> Attribute | None:
    """Where no column formed the sites, an input called `site` stands for `predict --site`."""
    if not model.sites:
        return None
    if model.site:
        return Attribute.of(model.site, model.sites)
    others = [*model.encoding.names, model.score_column or "", *(one.column for one in attributes)]
    name = "site"
    while name in map(key, others):
        name += "_name"
    return Attribute(name, [])


def _columns(model: SavedModel, attributes: list[Attribute]) -> Columns:
    numbers = [one.name for one in model.encoding.numeric]
    numbers += filter(None, [model.score_column, *(one.column for one in attributes if one.cuts)])
    words = [one.name for one in model.encoding.categorical]
    return Columns.of(model, numbers, [*words, *(one.column for one in attributes)])


def _score(columns: Columns, folder: Path, *, estimate_group: bool) -> tuple[Value, Value | None]:
    model = columns.model
    if model.score_column:
        return columns.numbers(model.score_column), None

    from fairshift.exporting.network import traced
    from fairshift.models.classifier import Classifier

    network = model.model_copy(update={"device": "cpu"}).scorer(folder)
    if not isinstance(network, Classifier):
        raise InputError(f"The scorer of {model.method} is no network, and has no ONNX form.")
    outputs = columns.graph.include(
        traced(network, model.encoding, memberships=estimate_group), encode(columns)
    )
    return outputs["scores"], outputs.get("memberships")
