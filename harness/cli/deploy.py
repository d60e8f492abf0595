"""`harness deploy`"""

from typing import Any

import click

from harness.cli import options
from harness.cli.output import ExitCode, complain, print_json, say


@click.command("deploy")
@options.target
@options.workloads
@options.yes
@options.as_json
def command(yes: bool, as_json: bool, **chosen: Any) -> ExitCode:
    """Make each target ready: runtime, agent, models, inputs.

    Copies only what is missing, then runs every model once.

    \b
    Examples:
      harness deploy
      harness deploy --target pi4 --yes
    """
    from harness.boards.fleet import check_ssh_settings
    from harness.cli.progress import Terminal
    from harness.commands.deploy import deploy_and_prove
    from harness.plan.prepare import prepare_for_timing
    from harness.workspace.selection import select_workloads

    workspace, selection = options.workspace(), options.selection(chosen)
    with Terminal(may_install=yes) as terminal:
        targets = workspace.targets(selection.targets)
        check_ssh_settings(targets)
        variants = prepare_for_timing(select_workloads(workspace, selection), terminal)
        deployments = deploy_and_prove(targets, variants, terminal)
    if as_json:
        print_json({name: vars(deployment) for name, deployment in deployments.items()})
    for name, deployment in deployments.items():
        if deployment.runtime and not as_json:
            copied = ["the agent"] * deployment.copied_agent + ["the runtime"] * deployment.installed_runtime
            copied += [f"{deployment.copied_files} files ({deployment.copied_bytes / 1e6:.1f} MB)"] * bool(
                deployment.copied_files
            )
            say(
                f"{name}: {'not ready' if deployment.errors else 'ready'}. {deployment.device['hardware']}, "
                f"{deployment.runtime['package']} {deployment.runtime['version']}. "
                f"Copied {', '.join(copied) or 'nothing'}. Ran {', '.join(deployment.proved) or 'nothing'}."
            )
        for error in deployment.errors:
            complain(f"{name}: {error}")
    return ExitCode.NOT_MEASURED if any(each.errors for each in deployments.values()) else ExitCode.OK
