"""The failures that users are told about. Each message names the cause and the cure."""


class HarnessError(Exception):
    """Shown as its message, without a traceback."""


class UsageError(HarnessError):
    """A mistake in the command, the workspace or an input file."""


class MeasureError(HarnessError):
    """Something could not be measured."""


class LinkError(MeasureError):
    """The target cannot be reached now; a later attempt may succeed."""
