"""Where a target really is, by its file and ssh_config."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import paramiko

from harness.errors import UsageError
from harness.workspace.target import Target

_MAX_INCLUDE_DEPTH = 16
_MAX_JUMPS = 8
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
JUMP_PASSWORD_ENV = "HARNESS_SSH_JUMP_PASSWORD"


@dataclass(frozen=True)
class Hop:
    hostname: str
    port: int
    user: str
    key_files: tuple[Path, ...]
    keys_are_named: bool  # False: they are ssh's default files
    identities_only: bool
    known_hosts: tuple[Path, ...]  # new keys go into the first
    host_key_name: str
    proxy_command: str | None
    password_env: str
    passphrase_env: str

    def __str__(self) -> str:
        return f"{self.user}@{self.hostname}:{self.port}"


def route(target: Target) -> list[Hop]:
    """The jump hosts in order, then the target."""
    path = Path(target.ssh_config or "~/.ssh/config").expanduser()
    if target.ssh_config and not path.is_file():
        raise UsageError(f"`ssh_config` names {path}, which is not a file.")
    if target.identity_file and not Path(target.identity_file).is_file():
        raise UsageError(f"`identity_file` names {target.identity_file}, which is not a file.")
    try:
        config = paramiko.SSHConfig.from_text("\n".join(_with_includes(path, 0)) if path.is_file() else "")
        *jumps, last = _route(config, target, target.host or "", target.user, target.port, 0)
    except (paramiko.SSHException, ValueError, OSError) as error:
        raise UsageError(f"Cannot use {path}: {error}. Mend it, or name another file as `ssh_config`.") from None
    return [*(replace(jump, password_env=JUMP_PASSWORD_ENV) for jump in jumps), last]


def _with_includes(path: Path, depth: int) -> list[str]:
    """paramiko ignores Include."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise ValueError("its Include lines form a loop")
    lines, section = [], "Host *"
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        keyword, rest = re.fullmatch(r"\s*(\w*)[\s=]*(.*)", line).groups()  # type: ignore[union-attr]
        if keyword.lower() in ("host", "match"):
            section = line
        if keyword.lower() != "include":
            lines.append(line)
            continue
        for pattern in shlex.split(rest, comments=True):
            for included in sorted(glob.glob(str(Path.home() / ".ssh" / Path(pattern).expanduser()))):
                if Path(included).is_file():
                    lines += [section, *_with_includes(Path(included), depth + 1), section]
    return lines


def _route(
    config: paramiko.SSHConfig,
    target: Target,
    host: str,
    user: str | None,
    port: int | None,
    depth: int,
) -> list[Hop]:
    if depth > _MAX_JUMPS:
        raise ValueError("its ProxyJump lines form a loop")
    options = config.lookup(host)
    hostname, port = options["hostname"], port or int(options.get("port", 22))
    named_keys = [target.identity_file] if target.identity_file else []
    named_keys += options.get("identityfile", [])
    known_hosts = (
        [target.known_hosts]
        if target.known_hosts
        else [
            *shlex.split(options.get("userknownhostsfile", "~/.ssh/known_hosts")),
            "/etc/ssh/ssh_known_hosts",
        ]
    )
    hop = Hop(
        hostname=hostname,
        port=port,
        user=user or options.get("user") or getpass.getuser(),
        key_files=tuple(Path(name).expanduser() for name in named_keys or (f"~/.ssh/{key}" for key in _DEFAULT_KEYS)),
        keys_are_named=bool(named_keys),
        identities_only=options.get("identitiesonly", "no").lower() == "yes",
        known_hosts=tuple(Path(name).expanduser() for name in known_hosts),
        host_key_name=options.get("hostkeyalias") or (hostname if port == 22 else f"[{hostname}]:{port}"),
        proxy_command=options.get("proxycommand"),
        password_env=target.password_env,
        passphrase_env=target.passphrase_env,
    )
    jumps: list[Hop] = []
    if options.get("proxyjump", "none").lower() != "none":
        for written in options["proxyjump"].split(","):
            address = urlsplit("ssh://" + written.strip().removeprefix("ssh://"))
            alias = re.sub(r"^.*@|:\d+$", "", address.netloc).strip("[]")  # `hostname` would lose its case
            hops = _route(config, target, alias, address.username, address.port, depth + 1)
            jumps += hops[-1:] if jumps else hops
    return [*jumps, hop]
