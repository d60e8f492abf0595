"""Commands run in this process, since PyTorch and the converter take many seconds to import."""

import sys
from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import save_file

from harness.cli.main import main
from harness.training.networks.backbones import BackboneSource, load_backbone, settle_random_weights
from harness.training.scenes import draw_scenes, write_scenes


@dataclass
class Result:
    code: int
    text: str  # both streams, with runs of white space as one blank


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def harness(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["harness", *line.split()])
        code = 0
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        return Result(code, " ".join("".join(capfd.readouterr()).split()))

    return run


@pytest.fixture(scope="session")
def few_scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_scenes(folder, 80, seed=5)
    return folder


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A user's folder of weights for two of timm's tiniest networks. No test downloads any."""
    folder = tmp_path_factory.mktemp("weights")
    for name in ("test_efficientnet", "test_resnet"):
        torch.manual_seed(1)
        backbone = load_backbone(BackboneSource(name, pretrained=False, side_px=64), keep_head=True)
        settle_random_weights(backbone.module, backbone.input.batch(each.image for each in draw_scenes(16, 0)))
        state = {key: value.contiguous() for key, value in backbone.module.state_dict().items()}
        save_file(state, folder / f"{name}.safetensors")
    return folder
