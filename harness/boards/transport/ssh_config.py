"""Where a target really is, by its file and by what `ssh -G` makes of ssh_config."""

import getpass
import hashlib
import os
import pwd
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from harness.errors import UsageError
from harness.workspace.target import Target

JUMP_PASSWORD_ENV = "HARNESS_SSH_JUMP_PASSWORD"

_MAX_JUMPS = 8
_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]
_HOST_NAME = re.compile(r"\w[\w.:%+\[\]-]*|[:\[][\w.:%\]]+")
_JUMP = re.compile(r"(ssh://)?((?P<user>.+)@)?(?P<host>\[.+\]|[^:/]+)(:(?P<port>\d{1,5}))?/?")
_SAFE_IN_A_SHELL = re.compile(r"[\w.:%+@/\[\]-]*")
_NO_SSH_CURE = "Install OpenSSH's client, or give the board's own address, `user` and `port` in the target's file."

Options = dict[str, list[str]]


@dataclass(frozen=True)
class Hop:
    hostname: str
    port: int
    user: str
    key_files: tuple[Path, ...]
    keys_are_named: bool  # False: they are ssh's default files
    certificate_files: tuple[Path, ...]
    identities_only: bool
    uses_keys: bool
    agent_socket: str | None
    known_hosts: tuple[Path, ...]  # new keys go into the first
    host_key_names: tuple[str, ...]  # its own, then the one without its port, which ssh falls back to
    proxy_command: str | None
    proxy_passes_socket: bool
    password_env: str
    passphrase_env: str

    def __str__(self) -> str:
        return f"{self.user}@{self.hostname}:{self.port}"


def route(target: Target) -> list[Hop]:
    """The jump hosts in order, then the target."""
    for key in ("ssh_config", "identity_file"):
        if (path := getattr(target, key)) and not os.path.isfile(path) and path != os.devnull:
            raise UsageError(f"`{key}` names {path}, which is not a file.")
    *jumps, last = _route(target, target.host or "", target.user, target.port, 0)
    return [*(replace(jump, password_env=JUMP_PASSWORD_ENV) for jump in jumps), last]


def unknown_name_cure() -> str:
    if shutil.which("ssh"):
        return "Check `host`, or give the board's IP address."
    return f"If it is an alias in ssh_config, that needs `ssh`, which is not installed. {_NO_SSH_CURE}"


def _route(target: Target, host: str, user: str | None, port: int | None, depth: int) -> list[Hop]:
    if depth > _MAX_JUMPS:
        raise UsageError("The ProxyJump lines of ssh_config form a loop. Give the jump host `ProxyJump none`.")
    if not _HOST_NAME.fullmatch(host):
        raise UsageError(f"{host!r} is not a host's name or address. Correct it.")
    options = _resolved(target, host, user, port) if shutil.which("ssh") else _unresolved(target, host, user, port)
    jumps: list[Hop] = []
    for written in options["proxyjump"][0].split(",") if "proxyjump" in options else ():
        if not (jump := _JUMP.fullmatch(written)):
            raise UsageError(f"ProxyJump {written} is not an address. Write it as user@host:port.")
        jump_user, jump_port = unquote(jump["user"] or "") or None, int(jump["port"] or 0) or None
        hops = _route(target, jump["host"].strip("[]"), jump_user, jump_port, depth + 1)
        jumps += hops[-1:] if jumps else hops
    return [*jumps, _hop(target, host, options)]


def _homes() -> list[Path]:
    """ssh knows only the account's home. Where HOME leads elsewhere and has an .ssh, as in CI, that one comes first."""
    try:
        own = Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return [Path.home()]
    return [Path.home(), own] if Path.home() != own and (Path.home() / ".ssh").is_dir() else [own]


def _resolved(target: Target, host: str, user: str | None, port: int | None) -> Options:
    config, homes = target.ssh_config, _homes()
    if not config and len(homes) > 1:
        config = str(path) if (path := homes[0] / ".ssh/config").is_file() else os.devnull
    given = [
        word for flag, value in (("-F", config), ("-l", user), ("-p", port)) if value for word in (flag, str(value))
    ]
    try:
        done = subprocess.run(
            ["ssh", "-G", "-T", *given, "--", host],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=target.link_timeout_s,
            env=target.environment_without_secrets(),
        )
    except subprocess.TimeoutExpired:
        raise UsageError(
            f"`ssh -G {host}` did not end. Check ssh_config's `Match exec` and `Canonical` lines."
        ) from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[-500:]
        raise UsageError(f"`ssh -G {host}` failed: {said}. Mend that, or name another file as `ssh_config`.")
    options: Options = {}
    for key, _, value in (line.partition(" ") for line in os.fsdecode(done.stdout).splitlines()):
        options.setdefault(key, []).append(value)
    return options


def _unresolved(target: Target, host: str, user: str | None, port: int | None) -> Options:
    """With no `ssh` here. An alias must not be taken for the name of some other machine."""
    config = Path(target.ssh_config or _homes()[0] / ".ssh/config")
    text = config.read_text(errors="replace") if config.is_file() else ""
    if re.search(rf"(?im)^\s*host[\s=](?:[^#\n]*[ \t])?{re.escape(host)}(?!\S)", text):
        raise UsageError(
            f"`{host}` is an alias in {config}, which needs `ssh`, and that is not installed. {_NO_SSH_CURE}"
        )
    return {
        "hostname": [host.lower()],
        "user": [user or getpass.getuser()],
        "port": [str(port or 22)],
        "identityfile": _DEFAULT_KEYS,
        "userknownhostsfile": [str(_homes()[0] / ".ssh/known_hosts")],
        "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    }


def _hop(target: Target, host: str, options: Options) -> Hop:
    value = {key: values[0] for key, values in options.items()}
    hostname, port, alias, homes = value["hostname"], int(value["port"]), value.get("hostkeyalias"), _homes()
    tokens = _tokens(host, value)

    def paths(key: str) -> list[Path]:
        """`ssh -G` leaves these as they were written."""
        names = [os.path.expandvars(_expanded(each, tokens)) for each in options.get(key, ()) if each != "none"]
        return [home / name[2:] if name.startswith("~/") else Path(name) for name in names for home in homes]

    has_default_keys = set(_DEFAULT_KEYS) <= set(options.get("identityfile", ()))
    named_keys = [
        *map(Path, filter(None, [target.identity_file])),
        *([] if has_default_keys else paths("identityfile")),
    ]
    default_keys = [
        homes[0] / name[2:] for name in dict.fromkeys(_DEFAULT_KEYS + options["identityfile"])
    ] * has_default_keys
    agent = value.get("identityagent", "SSH_AUTH_SOCK")
    return Hop(
        hostname=hostname,
        port=port,
        user=value["user"],
        key_files=tuple(dict.fromkeys(named_keys or default_keys)),
        keys_are_named=bool(named_keys),
        certificate_files=tuple(dict.fromkeys(paths("certificatefile"))),
        identities_only=value.get("identitiesonly") == "yes",
        uses_keys=value.get("pubkeyauthentication") not in ("false", "no"),
        agent_socket=os.environ.get(agent.lstrip("$")) if re.fullmatch(r"\$\w+|SSH_AUTH_SOCK|none", agent) else agent,
        known_hosts=(Path(target.known_hosts),) if target.known_hosts else _known_hosts(value, homes),
        host_key_names=(alias or hostname,) if alias or port == 22 else (f"[{hostname}]:{port}", hostname),
        proxy_command=_expanded(value.get("proxycommand", ""), tokens, for_shell=True) or None,
        proxy_passes_socket=value.get("proxyusefdpass") == "yes",
        password_env=target.password_env,
        passphrase_env=target.passphrase_env,
    )


def _tokens(host: str, value: dict[str, str]) -> dict[str, str]:
    machine = socket.gethostname()
    tokens = {"%": "%", "d": "~", "i": str(os.getuid()), "l": machine, "L": machine.partition(".")[0], "n": host}
    tokens |= {"h": value["hostname"], "p": value["port"], "r": value["user"], "j": value.get("proxyjump", "")}
    tokens |= {"k": value.get("hostkeyalias", host), "u": getpass.getuser()}
    return tokens | {"C": hashlib.sha1("".join(tokens[each] for each in "lhprj").encode()).hexdigest()}


def _expanded(text: str, tokens: dict[str, str], *, for_shell: bool = False) -> str:
    def replacement(match: re.Match[str]) -> str:
        if match[1] not in tokens:
            raise UsageError(f"ssh_config has the unknown token {match[0]} in `{text}`. For a percent sign, write %%.")
        if for_shell and not _SAFE_IN_A_SHELL.fullmatch(tokens[match[1]]):
            raise UsageError(f"{tokens[match[1]]!r} cannot stand for {match[0]} in a ProxyCommand. Write it out there.")
        return tokens[match[1]]

    return re.sub("%(.)", replacement, text)


def _known_hosts(value: dict[str, str], homes: list[Path]) -> tuple[Path, ...]:
    """`ssh -G` joins the paths with spaces, which a path may hold too."""
    parts = re.split(
        r" (?=/|none\b)", f"{value.get('userknownhostsfile', 'none')} {value.get('globalknownhostsfile', 'none')}"
    )
    paths = [
        Path(name) for part in parts for name in ([part] if part.startswith("/") else part.split()) if name != "none"
    ]
    twins = [homes[0] / path.relative_to(homes[-1]) for path in paths if path.is_relative_to(homes[-1] / ".ssh")]
    return tuple(dict.fromkeys(twins + paths)) or (Path(os.devnull),)
