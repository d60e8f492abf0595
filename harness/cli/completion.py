"""`harness completion`"""

import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands and names.

    \b
    Examples, for the shell's start-up file:
      eval "$(harness completion bash)"
      harness completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "harness", "_HARNESS_COMPLETE", f"{shell}_source")
