"""From labelled data to workloads: split, train each network, export, and write."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random

from torch import nn

from harness.errors import UsageError
from harness.training import held_out
from harness.training.classifier import train_classifier
from harness.training.detector import train_detector
from harness.training.detector_score import DetectorScore, score_detector
from harness.training.device import best_device
from harness.training.draft import Draft, Exported, refuse_to_replace
from harness.training.export import export_tflite
from harness.training.networks.classifier import with_probabilities
from harness.training.networks.inputs import InputFormat
from harness.training.plan import Plan
from harness.training.progress import Report, prefixed
from harness.training.saliency import Saliency
from harness.training.samples import Sample, read_box_set, read_labelled_set
from harness.training.splits import Split, hold_out, make_folds, without
from harness.training.store import fingerprint, stored_path, write_file

HOLD_OUT_ONE_IN = 10
IMAGE_COUNT = 32  # copied into the workload, for timing and for calibration
CHECKED_IMAGES = 4


@dataclass(frozen=True)
class Trained:
    workload: Path
    detector_scores: dict[str, DetectorScore]  # by box set


def train_workloads(plan: Plan, report: Report) -> Iterator[Trained]:
    """One workload, or one for each fold."""
    if not plan.force:
        refuse_to_replace([plan.out / f"{name}{end}" for name in plan.workload_names for end in (".toml", "")])
    session = _Session(plan, report)
    # Nothing is written until all is trained, so an interrupted command can be repeated as it is.
    drafts = [session.train(*each) for each in zip(plan.workload_names, session.splits, strict=True)]
    for draft, scores in drafts:
        yield Trained(draft.save(plan.out), scores)


class _Session:
    def __init__(self, plan: Plan, report: Report) -> None:
        self._plan, self._report = plan, report
        self._saliencies: dict[tuple[str, ...], tuple[Exported, Saliency]] = {}
        self._given_saliency = Saliency(plan.detector_workload) if plan.detector_workload else None
        self._classes: tuple[str, ...] = ()
        self.splits = [Split([], [])]
        seed = plan.classifier.seed
        if plan.labels and plan.roles != ("detector",):
            labelled = read_labelled_set(plan.labels, plan.label_options, report)
            self._classes, samples = labelled.classes, labelled.samples
            if len(plan.roles) > 1 and len(self._classes) != 2:
                raise UsageError(
                    f"The polarity pipeline has two classes, but {plan.labels} has {len(self._classes)}. "
                    "Keep the negative and positive images, or pass --only image."
                )
            if len(plan.roles) > 1 and (not labelled.order_is_known or self._classes[0].casefold() == "positive"):
                raise UsageError(
                    f"Fusion needs to know which of {' and '.join(self._classes)} is negative. "
                    "Name that one first in --classes."
                )
            folds = make_folds(samples, plan.folds, seed) if plan.folds else None
            self.splits = folds or [hold_out(samples, HOLD_OUT_ONE_IN, seed)]
            plan.classifier.load_backbone()  # missing weights should not show only after the detector
        paths = () if plan.roles == ("image",) else plan.box_sets
        self._box_splits = {str(path): hold_out(read_box_set(path), HOLD_OUT_ONE_IN, seed) for path in paths}
        report(f"Training on the {best_device().type.upper()}. If interrupted, repeat the command to resume.")

    def train(self, name: str, split: Split) -> tuple[Draft, dict[str, DetectorScore]]:
        plan, networks, scores = self._plan, {}, {}
        reports = {role: prefixed(self._report, f"{name}, {role}") for role in ("detector", "image", "patch")}
        saliency = self._given_saliency
        if self._box_splits:
            detector, saliency = self._detector(split.held_out, reports["detector"])
            for path, boxes in self._box_splits.items():
                scores[path] = score_detector(boxes.held_out, saliency.detect(boxes.held_out, reports["detector"]))
            if "detector" in plan.roles:
                networks["detector"] = detector
        if "image" in plan.roles:
            networks["image"] = self._classifier(split.train, reports["image"])
        if saliency and "patch" in plan.roles:
            networks["patch"] = self._classifier(saliency.patches(split.train, reports["patch"]), reports["patch"])
        return self._draft(name, split, networks, scores), scores

    def _detector(self, held_out_images: Sequence[Sample], report: Report) -> tuple[Exported, Saliency]:
        """Folds share one detector, unless their held-out images are among its own."""
        unseen = [
            *held_out_images,
            *(sample for each in self._box_splits.values() for sample in each.held_out),
        ]
        sets = [without(each.train, unseen) for each in self._box_splits.values()]
        if min(map(len, sets)) < 2:
            raise UsageError("A box set has under two images left once some are held out. Add images to it.")
        key = tuple(sample.digest for samples in sets for sample in samples)
        if key not in self._saliencies:
            network = train_detector(sets, self._plan.detector, report)
            exported = _export(network, network.input, sets[-1], report)
            exported = replace(exported, anchors=network.learner.anchors.numpy())
            self._saliencies[key] = exported, Saliency.of_export(exported)
        return self._saliencies[key]

    def _classifier(self, samples: Sequence[Sample], report: Report) -> Exported:
        network = train_classifier(samples, self._classes, self._plan.classifier, report)
        return _export(with_probabilities(network), network.input, samples, report)

    def _draft(self, name: str, split: Split, networks: dict[str, Exported], scores: dict[str, DetectorScore]) -> Draft:
        plan = self._plan
        draft = Draft(name, {"about": plan.about or _about(plan), "quantize": ["fp16", "int8"]})
        if self._classes:
            draft.document |= {"classes": list(self._classes), "labels": f"{name}/held_out.csv"}
            labels = held_out.label_file(split.held_out, self._classes, plan.out / name)
        else:
            split = list(self._box_splits.values())[-1]
            draft.document["labels"] = f"{name}/held_out.json"
            labels = held_out.box_file(split.held_out, plan.out / name)
        draft.files[draft.document["labels"]] = labels
        images = Random(plan.classifier.seed).sample(split.train, min(IMAGE_COUNT, len(split.train)))
        draft.add_images(f"{name}/images", [(sample.path.suffix, sample.path.read_bytes()) for sample in images])
        draft.add_networks(networks, f"{name}/")
        record = {
            "plan": asdict(plan),
            "training_images": len(split.train),
            "held_out_images": len(split.held_out),
            "detector_held_out": {path: asdict(score) for path, score in scores.items()},
        }
        draft.files[f"{name}/training.json"] = json.dumps(record, indent=2, default=str).encode()
        return draft


def _about(plan: Plan) -> str:
    sources = [
        *(() if plan.only == "image" else plan.box_sets),
        None if plan.only == "detector" else plan.labels,
    ]
    return f"Trained on {', '.join(path.absolute().name for path in sources if path)}."


def _export(module: nn.Module, input_spec: InputFormat, samples: Sequence[Sample], report: Report) -> Exported:
    path = stored_path("exports", fingerprint(module), input_spec)
    if not path.exists():
        report("exporting, and checking against PyTorch")
        write_file(path, export_tflite(module, input_spec.batch(each.open() for each in samples[:CHECKED_IMAGES])))
    return Exported(path.read_bytes(), input_spec)
