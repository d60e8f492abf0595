"""Load a network by name, with weights from its hub, from a user's folder, or none."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import timm
import torch
import torchvision
from torch import nn

from harness.errors import UsageError
from harness.training.catalog import CATALOG, DEFAULT_BACKBONE
from harness.training.networks.inputs import InputFormat
from harness.training.networks.narrow_mobilenet import narrow_mobilenet

IMAGENET_CLASSES = 1000
CENTRED = InputFormat(224, (127.5,) * 3, (127.5,) * 3)
IMAGENET = InputFormat(224, (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
NARROW_MOBILENET = re.compile(rf"{DEFAULT_BACKBONE}-(0\.\d+)")
WEIGHT_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


@dataclass(frozen=True)
class BackboneSource:
    """Which network, and where its weights come from."""

    name: str
    pretrained: bool = True
    weights_dir: Path | None = None
    side_px: int | None = None  # None is the size that the network was made for


@dataclass(frozen=True)
class Backbone:
    module: nn.Module
    input: InputFormat
    width: float = 1.0


def load_backbone(source: BackboneSource, *, keep_head: bool = False) -> Backbone:
    """Without its head, the module gives the features that the last fully connected layer took."""
    name = source.name.removeprefix("timm/")
    entry = CATALOG.get(name)
    if narrow := NARROW_MOBILENET.fullmatch(name):
        backbone = _from_harness(float(narrow[1]), source, keep_head)
    elif entry and entry.library == "harness":
        raise UsageError(f"{name} is not a backbone. Use a classifier's name, such as {DEFAULT_BACKBONE}.")
    elif entry and entry.library == "torchvision":
        backbone = _from_torchvision(entry.library_name, source, keep_head)
    else:
        backbone = _from_timm(entry.library_name if entry else name, source, keep_head)
    backbone.module.eval()
    return replace(backbone, input=replace(backbone.input, side_px=source.side_px or backbone.input.side_px))


def _from_harness(width: float, source: BackboneSource, keep_head: bool) -> Backbone:
    if source.pretrained:
        raise UsageError(f"{source.name} has no pretrained weights. Pass --untrained, or use {DEFAULT_BACKBONE}.")
    return Backbone(narrow_mobilenet(width, IMAGENET_CLASSES if keep_head else 0), CENTRED, width)


def _from_timm(name: str, source: BackboneSource, keep_head: bool) -> Backbone:
    try:
        known = timm.is_model(name) and timm.models.get_pretrained_cfg(name) is not None
    except RuntimeError:  # a known architecture with an unknown tag after the dot
        known = False
    if not known:
        raise UsageError(
            f"There is no network called {source.name!r}. `harness zoo` lists the papers' networks; "
            "any name from timm.list_models() or timm.list_pretrained() works too."
        )
    file = _weights_file(source, name)
    overlay = {"file": str(file), "custom_load": False} if file else None
    try:
        module = timm.create_model(name, pretrained=source.pretrained, pretrained_cfg_overlay=overlay)
    except Exception as error:  # the hub client and the file readers share no base class
        raise _no_weights(source, error) from error
    if not keep_head:
        module.reset_classifier(0)
    config = timm.data.resolve_model_data_config(module)
    mean, std = (tuple(round(255 * value, 4) for value in config[key]) for key in ("mean", "std"))
    return Backbone(module, InputFormat(config["input_size"][-1], mean, std))


def _from_torchvision(name: str, source: BackboneSource, keep_head: bool) -> Backbone:
    is_googlenet = name == "googlenet"
    options = {"aux_logits": False, "init_weights": True} if is_googlenet else {}
    module = torchvision.models.get_model(name, **options)
    if source.pretrained:
        file = _weights_file(source, name)
        try:
            if file:
                state = timm.models.load_state_dict(str(file))
            else:
                state = torchvision.models.get_model_weights(name).DEFAULT.get_state_dict(progress=False)
            module.load_state_dict({key: value for key, value in state.items() if not key.startswith("aux")})
        except Exception as error:
            raise _no_weights(source, error) from error
    if not keep_head and is_googlenet:
        module.fc = nn.Identity()
    elif not keep_head:
        module.classifier[-1] = nn.Identity()
    # GoogLeNet's weights were ported from TensorFlow, and expect its scaling.
    return Backbone(module, CENTRED if is_googlenet else IMAGENET)


def _weights_file(source: BackboneSource, library_name: str) -> Path | None:
    """`DIR/NAME.safetensors` and the like, or a hub repository saved as `DIR/NAME/`."""
    if source.weights_dir is None or not source.pretrained:
        return None
    for name in (source.name.removeprefix("timm/"), library_name):
        for stem in (name, f"{name}/model", f"{name}/pytorch_model"):
            for suffix in WEIGHT_SUFFIXES:
                if (file := source.weights_dir / f"{stem}{suffix}").is_file():
                    return file
    raise UsageError(
        f"{source.weights_dir} holds no weights for {source.name}. Save them there as "
        f"{library_name}.safetensors or {library_name}.pth, or leave --weights out to download them."
    )


def _no_weights(source: BackboneSource, error: Exception) -> UsageError:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    return UsageError(
        f"The pretrained weights of {source.name} cannot be loaded: {cause}\n"
        "Check the connection, give a folder that holds them with --weights DIR, choose another "
        "network, or pass --untrained to start from random weights."
    )


@torch.no_grad()
def settle_random_weights(module: nn.Module, batch: torch.Tensor) -> None:
    """Keep an untrained network's activations in a trained one's range.

    Fresh normalization layers let the signal die out and some start at zero, so the converter
    would drop or merge weights, and the check of the export would compare zeros with zeros.
    """
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.uniform_(0.3, 0.6)
            layer.bias.uniform_(0.2, 0.6)
            layer.momentum = 1.0
            layer.train()
    module(batch)
    module.eval()
