"""`harness init`"""

from pathlib import Path

import click

from harness.cli.output import say


@click.command("init")
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a workspace with a local target and a demo.

    Files that exist are left as they are.

    \b
    Example:
      harness init bench && cd bench && harness run
    """
    import shlex

    from harness.workspace.starter import write_workspace

    written, kept = write_workspace(folder)
    say(f"Wrote {len(written)} files to {folder.absolute()}." + (f" Kept {len(kept)} that exist." if kept else ""))
    say("Next: " + ("" if folder == Path() else f"cd {shlex.quote(str(folder))} && ") + "harness run")
    say("To add a board, copy targets/pi.toml.example or targets/phone.toml.example to a .toml file, and edit it.")
