"""`evaluate` on a model that has outputs of a user's own."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

import faintmorph
from faintmorph.inference.model import ONNX_FILE, SHIPPED, load_model
from faintmorph.inference.output_kinds import Category, Number, YesNo
from faintmorph.inference.outputs import head_slices


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The shipped model with four more outputs. "bar/ring" is a copy of its late type, with no FLAG column."""
    import onnx

    settings, folder = load_model().settings, tmp_path_factory.mktemp("further") / "model"
    further = [
        replace(settings.yes_no("ltg"), name="bar/ring", column="bar", classes=("plain", "barred"), flag=None),
        YesNo(name="unlabelled"),
        Number(name="Radius"),
        Category(name="arms", values=("two", "many")),
    ]
    shutil.copytree(SHIPPED, folder)
    replace(settings, outputs=[*settings.outputs, *further]).write(folder)

    # Each further raw output repeats that of the late type.
    heads = list(range(sum(output.heads for output in settings.outputs)))
    heads += [head_slices(settings.outputs)["ltg"].start] * sum(output.heads for output in further)
    network = onnx.load(folder / ONNX_FILE)
    graph, logits = network.graph, network.graph.output.pop().name
    graph.initializer.append(onnx.numpy_helper.from_array(np.array(heads, np.int64), "heads"))
    graph.node.append(onnx.helper.make_node("Gather", [logits, "heads"], ["more_logits"], axis=2))
    graph.output.append(onnx.helper.make_tensor_value_info("more_logits", onnx.TensorProto.FLOAT, None))
    onnx.save(network, folder / ONNX_FILE)
    return folder


@pytest.fixture(scope="module")
def labels(labelled):
    table = Table.read(labelled)[:20]
    table["file"] = [str(labelled.parent / file) for file in table["file"]]
    table["bar/ring"], table["Radius"], table["arms"] = table["ltg"], np.arange(20.0), ["two", "many", "", "two"] * 5
    return table


def evaluate(labels, model, folder):
    labels.write(folder / "labels.csv")
    return faintmorph.evaluate(folder / "labels.csv", folder / "out", model=model, faint=False)


def test_a_further_yes_no_output_gets_the_generic_tables_and_every_label_is_kept(labels, model, tmp_path):
    page = evaluate(labels, model, tmp_path)
    further = [name for name in page.items if name.startswith(("bar", "unlabelled", "Radius", "arms"))]
    assert further == ["bar/ring_headline", "bar/ring_classes", "Radius_scores", "Radius_figure", "arms_scores"]
    assert page.items["bar/ring_headline"].pformat() == page.items["ltg_headline"].pformat()
    assert page.items["bar/ring_classes"]["Class"].tolist()[:2] == ["plain", "barred"]
    assert (tmp_path / "out" / "bar_ring_headline.tex").is_file()

    predictions = Table.read(tmp_path / "out" / "predictions.fits", mask_invalid=False)
    assert len({name.upper() for name in predictions.colnames}) == len(predictions.colnames)
    assert {"ltg", "bar/ring", "MP_bar", "unlabelled", "radius", "Radius_ANSWER", "arms"} <= set(predictions.colnames)
    assert predictions["Radius_LABEL"].tolist() == labels["Radius"].tolist()
    assert predictions["arms_LABEL"].tolist() == labels["arms"].tolist()
    named = predictions[predictions["arms_LABEL"] != ""]
    assert page.items["arms_scores"]["Right"][0] == pytest.approx(np.mean(named["arms"] == named["arms_LABEL"]))
    assert page.items["Radius_scores"]["Bias"][0] == pytest.approx(
        np.nanmedian(predictions["Radius_ANSWER"] - labels["Radius"])
    )


def test_labels_for_a_further_output_alone_are_enough(labels, model, tmp_path):
    page = evaluate(labels["file", "bar/ring"], model, tmp_path)
    assert list(page.items) == ["bar/ring_headline", "bar/ring_classes", "checks"]
