"""`harness doctor`"""

import click

from harness.cli import options
from harness.cli.output import ExitCode, exit_code_for, print_json, print_table, say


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
    from harness.analysis.facts import fact_rows
    from harness.commands.doctor import doctor

    diagnoses = options.call(doctor, targets=targets, yes=yes)
    if as_json:
        print_json({name: vars(diagnosis) for name, diagnosis in diagnoses.items()})
    for name, diagnosis in diagnoses.items():
        if not as_json and diagnosis.device:
            rows = fact_rows(diagnosis.device, diagnosis.runtime, diagnosis.conditions)
            print_table(
                f"{name}: {'needs attention' if diagnosis.errors else 'ready'}", ["fact", "value"], rows.items()
            )
            for advice in diagnosis.advice:
                say(f"{name}: {advice}")
    return exit_code_for([f"{name}: {error}" for name, each in diagnoses.items() for error in each.errors])
