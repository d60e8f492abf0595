"""Starts a shell on a target and streams bytes to and from it. Nothing above knows if that is over SSH."""

from harness.boards.transport.base import Asker, Stream, Transport
from harness.workspace.target import Target

__all__ = ["Asker", "Stream", "Transport", "connect"]


def connect(target: Target, asker: Asker | None) -> Transport:
    """`asker` is None where nobody can be asked."""
    if target.settings.host is None:
        from harness.boards.transport.local import LocalTransport

        return LocalTransport(target.settings)
    from harness.boards.transport.ssh import SshTransport

    return SshTransport(target.settings, asker)
