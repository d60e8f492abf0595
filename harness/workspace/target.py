"""A target: a file in targets/, `local`, or an ssh:// address."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlsplit

import msgspec

from harness.datasets.input_files import printable
from harness.errors import UsageError
from harness.workspace.limits import Limits, read_limits
from harness.workspace.reading import MAX_TOML_MB, Positive, Table, convert, normal_key, read_text, read_toml, resolve

LOCAL = "local"
_SECRET_CURE = "Secrets do not belong in files or commands. Set HARNESS_SSH_PASSWORD or HARNESS_SSH_PASSPHRASE."
_SSH_KEYS = {"user", "port", "identity_file", "known_hosts", "ssh_config", "password_env", "passphrase_env"}
_RUNTIME_PIN = r"(ai[-_]edge[-_]litert|tflite[-_]runtime)\s*(?:==\s*(\d+(?:\.\d+)*))?"

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e6)]


class TargetSettings(Table, frozen=True):
    host: Annotated[str, msgspec.Meta(pattern=r"^[^\s@/]+$")] | None = None
    user: str | None = None
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    identity_file: str | None = None
    known_hosts: str | None = None
    ssh_config: str | None = None
    password_env: str = "HARNESS_SSH_PASSWORD"
    passphrase_env: str = "HARNESS_SSH_PASSPHRASE"
    python: str | None = None
    runtime: str | None = None
    workdir: str = "~/.cache/harness"
    core: Literal["fastest", "slowest"] | Annotated[int, msgspec.Meta(ge=0)] = "fastest"
    cache_mb: Positive = 2000
    memory_mb: Positive | None = None
    keep_awake: bool = False
    cooldown_s: Seconds = 60
    link_timeout_s: Annotated[float, msgspec.Meta(ge=1, le=3600)] = 20
    reconnect_s: Seconds = 120
    lock_timeout_s: Seconds = 3600
    gate: dict[str, Any] = {}  # noqa: RUF012  (msgspec copies it)


@dataclass(frozen=True)
class Target:
    name: str
    settings: TargetSettings = field(default_factory=TargetSettings)
    limits: Limits = field(default_factory=Limits)

    @property
    def runtime_pin(self) -> tuple[str, str | None] | None:
        """(package, version)"""
        match = re.fullmatch(_RUNTIME_PIN, self.settings.runtime or "")
        return (match[1].replace("_", "-"), match[2]) if match else None


def read_target(path: Path, shown_as: str) -> Target:
    data = read_toml(path, shown_as)
    if secrets := {"password", "passphrase"} & set(map(normal_key, data)):
        raise UsageError(f"{shown_as} holds a {secrets.pop()}. {_SECRET_CURE}")
    settings = convert(data, TargetSettings, shown_as, choices=("core", "runtime"))
    if settings.host is None:
        _check_is_local(path, shown_as, data)
    on_controller = ["identity_file", "known_hosts", "ssh_config"]
    if settings.host is None:
        on_controller += ["workdir", *(["python"] if "/" in (settings.python or "") else [])]
    paths = {key: str(resolve(path.parent, text)) for key in on_controller if (text := getattr(settings, key))}
    target = Target(
        printable(path.stem),
        msgspec.structs.replace(settings, **paths),
        read_limits(settings.gate, f"{shown_as} [gate]"),
    )
    if settings.runtime and not target.runtime_pin:
        raise UsageError(
            f'{shown_as}: wrong value for `runtime`. Write "ai-edge-litert" or "tflite-runtime", '
            'with a version if you like: "tflite-runtime==2.14.0".'
        )
    return target


def _check_is_local(path: Path, shown_as: str, data: dict[str, Any]) -> None:
    """Without `host`, this machine would be measured under a board's name."""
    if re.search(r"^\s*#+\s*host\s*=", read_text(path, MAX_TOML_MB, shown_as), re.IGNORECASE | re.MULTILINE):
        raise UsageError(
            f"{shown_as} has no `host`, as that line is a comment, so it would measure this machine. "
            "Restore the line, or delete it if this machine is meant."
        )
    if _SSH_KEYS.intersection(map(normal_key, data)):
        raise UsageError(f"{shown_as} has SSH settings but no `host`, so it would measure this machine. Add `host`.")


def target_from_url(url: str) -> Target:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host:
        raise UsageError("--target: that is not an address. Write it as ssh://user@host:port.")
    if parts.password is not None:
        raise UsageError(f"--target: the address holds a password. {_SECRET_CURE}")
    settings = TargetSettings(host=host, user=unquote(parts.username or "") or None, port=port)
    return Target(parts.netloc, settings)
