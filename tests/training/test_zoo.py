"""`harness zoo`, and the networks behind its names."""

import json
import tomllib
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter
from safetensors.torch import load_file
from torch import nn

from harness.errors import MeasureError
from harness.training.catalog import CATALOG
from harness.training.export import check_export, export_tflite
from harness.training.networks.backbones import BackboneSource, load_backbone
from harness.training.networks.classifier import build_classifier
from harness.training.scenes import draw_scenes
from harness.training.study.costs import measure_size

CLASSIFIERS = [name for name, entry in CATALOG.items() if entry.library != "harness"]


def test_the_list_names_every_network(harness):
    listing = harness("zoo").text
    assert all(name in listing for name in CATALOG)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_named_classifier_has_the_papers_size_and_splits_into_stages(name):
    whole = load_backbone(BackboneSource(name, pretrained=False), keep_head=True)
    parameters = sum(each.numel() for each in whole.module.parameters())
    assert parameters == pytest.approx(CATALOG[name].parameters_millions * 1e6, rel=0.1)
    backbone = load_backbone(BackboneSource(name, pretrained=False))
    size = measure_size(backbone, tuned_stages=1)
    assert size.macs == pytest.approx(CATALOG[name].macs_billions * 1e9, rel=0.1)
    assert 0 < size.frozen_macs < size.macs


def test_a_transformer_is_one_stage():
    backbone = load_backbone(BackboneSource("test_vit", pretrained=False))
    network = build_classifier(backbone, 3, tuned_stages=1)
    assert len(network.frozen) == 0
    assert network(torch.zeros(1, 3, 160, 160)).shape == (1, 3)


def test_the_untrained_ssd_has_the_papers_size_runs_and_is_labelled(harness):
    assert harness("zoo ssd-mobilenet-v1 --untrained").code == 0
    facts = json.loads(harness("inspect models/ssd-mobilenet-v1_fp32.tflite --json").text)
    assert facts["parameters"] == pytest.approx(6.8e6, rel=0.1)
    assert facts["macs"] == pytest.approx(1.2e9, rel=0.1)
    harness("run --runs 3 --out timed")
    assert pd.read_csv("timed/summary.csv")["mean_ms"].item() > 0
    assert pd.read_csv("timed/summary.csv")["untrained"].item() is True


def test_weights_from_a_folder_are_the_ones_exported(harness, weights):
    line = f"zoo timm/test_resnet --weights {weights} --size 64"
    assert harness(line).code == 0
    workload = tomllib.loads(Path("models/test_resnet.toml").read_text())
    assert "untrained" not in workload
    file = Path("models", workload["precisions"]["fp32"])
    assert list(Interpreter(str(file)).get_input_details()[0]["shape_signature"]) == [1, 64, 64, 3]
    reference = load_backbone(BackboneSource("test_resnet", pretrained=False, side_px=64), keep_head=True)
    reference.module.load_state_dict(load_file(weights / "test_resnet.safetensors"))
    check_export(file.read_bytes(), reference.module, reference.input.batch([draw_scenes(1, 9)[0].image]))
    assert workload["input"] == reference.input.table()

    result = harness(line)
    assert (result.code, "--force" in result.text) == (2, True)


def test_torchvision_weights_load_from_a_folder(tmp_path):
    saved = load_backbone(BackboneSource("googlenet", pretrained=False), keep_head=True).module.state_dict()
    torch.save(saved | {"aux1.fc1.bias": torch.zeros(1)}, tmp_path / "googlenet.pth")
    loaded = load_backbone(BackboneSource("googlenet", weights_dir=tmp_path), keep_head=True).module
    assert torch.equal(loaded.fc.weight, saved["fc.weight"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("test_convnext", "cannot be loaded"),
        ("test_convnext --weights .", "cannot be loaded"),
        ("alexnet --weights .", "holds no weights"),
        ("polarity", "--untrained"),
        ("ssd-mobilenet-v1", "harness train"),
        ("resnet50.nonesuch", "no network called"),
        ("inception-v3 --untrained --size 64", "cannot take 64 px"),
    ],
)
def test_what_cannot_be_had_is_an_error_never_random_weights(harness, monkeypatch, arguments, words):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "empty-hub-cache")
    Path("test_convnext.safetensors").write_text("cut short")
    result = harness(f"zoo {arguments}")
    assert (result.code, words in result.text) == (2, True), result.text
    assert not Path("models").exists()


def test_an_export_that_differs_from_pytorch_is_refused():
    module = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Flatten()).eval()
    batch = torch.rand(2, 3, 8, 8)
    content = export_tflite(module, batch)
    module[0].bias.data += 0.05
    with pytest.raises(MeasureError, match="differs from PyTorch"):
        check_export(content, module, batch)
