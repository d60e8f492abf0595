"""`harness deploy`: makes targets ready, and proves it by running every model once."""

from dataclasses import dataclass, field
from typing import Any

from harness.boards.fleet import Board, on_each_target
from harness.commands.steps.output_check import wrong_outputs
from harness.errors import MeasureError
from harness.observer import Observer
from harness.plan.variants import Variant
from harness.workspace.target import Target


@dataclass
class Deployment:
    device: dict[str, Any] = field(default_factory=dict)
    runtime: dict[str, Any] = field(default_factory=dict)
    copied_files: int = 0
    copied_bytes: int = 0
    copied_agent: bool = False
    installed_runtime: bool = False
    proved: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def deploy_and_prove(targets: list[Target], variants: list[Variant], observer: Observer) -> dict[str, Deployment]:
    deployments = {target.name: Deployment() for target in targets}

    def work(board: Board) -> None:
        board.deploy(file for variant in variants for file in variant.files)
        done = board.session
        deployment = deployments[board.target.name] = Deployment(
            done.device,
            done.runtime,
            done.copied_files,
            done.copied_bytes,
            done.copied_agent,
            done.installed_runtime,
        )
        for variant, fault in zip(variants, wrong_outputs(board, variants), strict=True):
            name, job = (
                f"{variant.workload.name} {variant.precision}",
                variant.job | {"sources": variant.inputs.sources[:1]},
            )
            try:
                if fault:
                    raise MeasureError(fault)
                board.attempt(lambda agent: agent.call("predict", job=job, first_source=0))  # noqa: B023  (called at once)
                deployment.proved.append(name)
            except MeasureError as error:
                deployment.errors.append(f"{name}: {error}")

    for name, error in on_each_target(targets, observer, work).items():
        deployments[name].errors.append(error)
    return deployments
