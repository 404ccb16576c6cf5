import base64

from fairshift.storage import write_json
from tests.report.pages import FAIR, Page, run_folder, tips


def line(unit, at, accuracy, **more):
    validation = {"accuracy": accuracy, "balanced_accuracy": None, "demographic_parity_gap": 0.1}
    return {unit: at, "loss": 1 / at, "validation": validation, "left_out": {}} | more


def test_a_round_is_credited_with_the_model_that_it_made():
    history = [line("round", at, accuracy) for at, accuracy in enumerate([0.5, 0.7, 0.8], 1)]
    page = Page(run_folder({"a": FAIR}, history=history))
    assert tips(page.chart("Validation accuracy")) == [
        "Accuracy, Round 1, Accuracy 0.7",
        "Accuracy, Round 2, Accuracy 0.8",
    ]
    assert len(tips(page.chart("Training loss"))) == 3


def test_each_stage_has_its_chart_and_each_translator_its_line():
    stage = [{"translator_step": at, "loss": 2.0, "map": "label"} for at in (10, 20, 10, 20)]
    folder = run_folder(
        {"a": FAIR}, history=[*stage, line("epoch", 1, 0.6)], stored={"pooled_rows": True}
    )
    (folder / "translations.png").write_bytes(b"\x89PNG picture")
    page = Page(folder)
    assert len(page.chart("Loss by translator step").findall(".//polyline")) == 2
    assert tips(page.chart("Loss by translator step"))[0] == "label, Translator step 10, Loss 2"
    assert tips(page.chart("Validation accuracy")) == ["Accuracy, Epoch 1, Accuracy 0.6"]
    embedded = page.root.find(".//img").get("src").removeprefix("data:image/png;base64,")
    assert base64.b64decode(embedded) == b"\x89PNG picture"


def test_translated_means_are_charted_and_images_are_named():
    folder = run_folder({"a": FAIR})
    write_json(folder / "translations.json", {"means": [[[1, -1, 0.9]], []]})
    before, after = tips(Page(folder).chart("Translated within a label"))
    assert before == "before, An input's mean at the target 1, Its mean in the rows sent there -1"
    assert after.endswith("there 0.9")
    write_json(folder / "translations.json", {"sites": [["<Tromsø>"], ["東京"], ["東京"]]})
    (folder / "translations.png").write_bytes(b"picture")
    assert "<Tromsø>" in Page(folder).says("training")


def test_sites_that_missed_rounds_are_named():
    history = [line("round", at, 0.6, left_out={"b": "no reply"}) for at in (1, 2)]
    assert "“b” (2 rounds)" in Page(run_folder({"a": FAIR}, history=history)).says("training")
