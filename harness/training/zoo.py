"""Turn a network's name into a ready workload."""

import io
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from harness.errors import UsageError
from harness.training.catalog import DEFAULT_BACKBONE, POLARITY, ROLES, SSD
from harness.training.draft import Draft, Exported, refuse_to_replace
from harness.training.export import export_tflite
from harness.training.networks.backbones import BackboneSource, load_backbone, settle_random_weights
from harness.training.networks.classifier import build_classifier, with_probabilities
from harness.training.networks.inputs import InputFormat
from harness.training.networks.ssd import SSD_SIDE_PX, build_detector
from harness.training.progress import Report
from harness.training.scenes import CLASSES, draw_scenes

COCO_COLUMNS = 91  # COCO's category numbers, with the background as 0
IMAGE_COUNT = 30  # as in the paper's latency table


def workload_name(network_name: str) -> str:
    return network_name.removeprefix("timm/")


def export_workload(source: BackboneSource, out: Path, report: Report, *, force: bool = False) -> Path:
    name = workload_name(source.name)
    if not force:
        stems = [name, *(f"{name}_{role}" for role in ROLES)]
        others = [f"{name}.toml", f"{name}_anchors.npy", f"{name}_images"]
        refuse_to_replace([out / file for file in (*others, *(f"{stem}_fp32.tflite" for stem in stems))])
    if name in (SSD, POLARITY) and source.pretrained:
        raise UsageError(
            f"No hub has trained weights for {name}. Pass --untrained to measure its latency alone, "
            "or train one with `harness train`."
        )
    torch.manual_seed(0)
    backbone = replace(source, name=DEFAULT_BACKBONE)
    networks = {}
    for role in {POLARITY: ROLES, SSD: ("detector",)}.get(name, ("image",)):
        report(f"{name}: exporting the {role} network")
        if role == "detector":
            networks[role] = _detector(backbone, COCO_COLUMNS if name == SSD else 1)
        elif name == POLARITY:
            classifier = build_classifier(load_backbone(backbone), len(CLASSES))
            networks[role] = _export(with_probabilities(classifier), classifier.input, source)
        else:
            whole = load_backbone(source, keep_head=True)
            networks[role] = _export(whole.module, whole.input, source)

    weights = "pretrained weights" if source.pretrained else "random weights, for latency alone"
    draft = Draft(name, {"about": f"{name} with {weights}."})
    if not source.pretrained:
        draft.document["untrained"] = True
    if name == POLARITY:
        draft.document["classes"] = list(CLASSES)
    draft.add_images(f"{name}_images", _drawn_images())
    draft.add_networks(networks, f"{name}_")
    return draft.save(out)


def _detector(source: BackboneSource, columns: int) -> Exported:
    detector = build_detector(load_backbone(replace(source, side_px=source.side_px or SSD_SIDE_PX)), columns)
    exported = _export(detector, detector.input, source)
    return replace(exported, anchors=detector.learner.anchors.numpy(), background=columns > 1)


def _export(module: nn.Module, input_spec: InputFormat, source: BackboneSource) -> Exported:
    batch = input_spec.batch(scene.image for scene in draw_scenes(4, seed=0))
    try:
        if not source.pretrained:
            settle_random_weights(module, batch)
        with torch.no_grad():
            module(batch[:1])
    except (RuntimeError, AssertionError) as error:
        raise UsageError(
            f"{source.name} cannot take {input_spec.side_px} px images ({error}). Change --size."
        ) from error
    return Exported(export_tflite(module, batch[:2]), input_spec)


def _drawn_images() -> list[tuple[str, bytes]]:
    images = []
    for scene in draw_scenes(IMAGE_COUNT, seed=0):
        scene.image.save(buffer := io.BytesIO(), "JPEG")
        images.append((".jpg", buffer.getvalue()))
    return images
