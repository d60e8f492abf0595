"""Checks a server's key against known_hosts, line by line: paramiko's loader stops at a marker line."""

import base64
import contextlib
import re
import shlex
import threading

import paramiko

from harness.boards.transport.ssh_config import Hop
from harness.errors import MeasureError
from harness.observer import Asker

_asking = threading.Lock()


def known_keys(hop: Hop) -> list[tuple[str, str, str]]:
    """Those under its own name. If there are none, those without its port, as ssh has it."""
    return next(filter(None, (_entries(hop, name, "") for name in hop.host_key_names)), [])


def _entries(hop: Hop, name: str, marker: str) -> list[tuple[str, str, str]]:
    """(key type, base64, place) of each line for that name that has the marker, or none."""
    found = []
    for path in hop.known_hosts:
        with contextlib.suppress(OSError):
            for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1):
                fields = [] if line.lstrip().startswith("#") else line.split()
                line_marker = fields.pop(0) if fields and fields[0].startswith("@") else ""
                if line_marker == marker and len(fields) >= 3 and _names_host(fields[0], name.lower()):
                    found.append((fields[1], fields[2], f"{path}:{number}"))
    return found


def _names_host(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        try:
            salt = base64.b64decode(patterns.split("|")[2])
        except ValueError:
            return False
        return len(salt) == 20 and paramiko.HostKeys.hash_host(name, patterns) == patterns
    matching = [
        pattern
        for pattern in patterns.lower().split(",")
        if re.fullmatch(re.escape(pattern.lstrip("!")).replace(r"\*", ".*").replace(r"\?", "."), name)
    ]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def verify(hop: Hop, key: paramiko.PKey, asker: Asker | None) -> None:
    with _asking:  # two targets on one new host ask once
        encoded, path, name = key.get_base64(), hop.known_hosts[0], hop.host_key_names[0]
        revocations = [entry for each in hop.host_key_names for entry in _entries(hop, each, "@revoked")]
        if revoked := [place for _, each, place in revocations if each == encoded]:
            raise MeasureError(f"The host key of {name} is revoked ({revoked[0]}). Give it a new one.")
        known = known_keys(hop)
        if any(each == encoded for _, each, _ in known):
            return
        described = f"{key.get_name()} {key.fingerprint}"
        if _entries(hop, name, ""):  # another key without the port is that of another server
            place = known[0][2]
            raise MeasureError(
                f"The host key of {name} has changed (it is now {described}; see {place}). "
                "Someone may be intercepting the connection. If you reflashed the board, forget the old key:\n"
                f"  ssh-keygen -R {shlex.quote(name)} -f {shlex.quote(place.rpartition(':')[0])}"
            )
        line = f"{name} {key.get_name()} {encoded}"
        if not (asker and asker.confirm(f"{name} is new. Its key is {described}. Trust it?")):
            raise MeasureError(
                f"The host key of {name} is unknown ({described}). "
                f"If that is the board's key, add this line to {path}:\n{line}"
            )
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(path, "a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                file.write(b"\n" * (file.read(1) not in b"\n") + line.encode() + b"\n")
        except OSError as error:
            raise MeasureError(f"Cannot write {path}: {error.strerror}. Add this line yourself:\n{line}") from None
