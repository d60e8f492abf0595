"""`harness doctor`"""

import click

from harness.cli import options
from harness.cli.output import ExitCode, complain, print_json, print_table, say


@click.command("doctor")
@options.target
@options.yes
@options.as_json
def command(targets: tuple[str, ...], yes: bool, as_json: bool) -> ExitCode:
    """Check each target by running a model; say what to fix.

    \b
    Example:
      harness doctor --target ssh://pi@raspberrypi.local
    """
    from harness.boards.fleet import check_ssh_settings
    from harness.cli.progress import Terminal
    from harness.commands.doctor import check_targets
    from harness.render.facts import fact_rows

    chosen = options.workspace().targets(targets)
    check_ssh_settings(chosen)
    with Terminal(may_install=yes) as terminal:
        checkups = check_targets(chosen, terminal)
    if as_json:
        print_json({name: vars(checkup) for name, checkup in checkups.items()})
    for name, checkup in checkups.items():
        if not as_json and checkup.device:
            rows = fact_rows(checkup.device, checkup.runtime, checkup.conditions)
            print_table(f"{name}: {'needs attention' if checkup.errors else 'ready'}", ["fact", "value"], rows.items())
            for advice in checkup.advice:
                say(f"{name}: {advice}")
        for error in checkup.errors:
            complain(f"{name}: {error}")
    return ExitCode.NOT_MEASURED if any(each.errors for each in checkups.values()) else ExitCode.OK
