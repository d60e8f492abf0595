"""Logs in with keys, the agent or a password. Secrets come from the environment or a prompt alone."""

import contextlib
import os
import threading
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.pkey import UnknownKeyType

from harness.boards.transport.ssh_config import Hop
from harness.errors import LinkError, MeasureError
from harness.observer import Asker

_BAD_KEY = (
    paramiko.SSHException,
    UnknownKeyType,
    UnsupportedAlgorithm,
    ValueError,
    TypeError,
    OSError,
)

# In memory only, so that a fleet or a reconnection asks once.
_typed_secrets: dict[str, str] = {}
_asking = threading.Lock()


class Login:
    def __init__(self, connection: paramiko.Transport, hop: Hop, asker: Asker | None) -> None:
        self._connection = connection
        self._hop = hop
        self._asker = asker
        self._methods = {"publickey", "password"}
        self._remarks: list[str] = []

    def perform(self) -> None:
        hop = self._hop
        with contextlib.closing(self._keys()) as keys:
            for key in keys:
                if self._attempt(lambda key=key: self._connection.auth_publickey(hop.user, key)):
                    return
                if "publickey" not in self._methods:
                    break
        if self._methods & {"password", "keyboard-interactive"}:
            prompt = f"Password for {hop}"
            password = self._secret(hop.password_env, prompt)
            if password is None:
                self._remarks.append(f"For a password, set {hop.password_env}.")
            elif self._attempt(lambda: self._connection.auth_password(hop.user, password)):
                return
            else:
                _typed_secrets.pop(prompt, None)
                self._remarks.append("The password was refused.")
        cure = "Check `user`, and install your key there with `ssh-copy-id` or name it as `identity_file`."
        raise MeasureError(" ".join([f"{hop} refused the login.", *self._remarks, cure]))

    def _attempt(self, offer: Callable[..., list[str]]) -> bool:
        try:
            offer()
        except paramiko.BadAuthenticationType as refusal:
            self._methods = set(refusal.allowed_types)
        except paramiko.AuthenticationException as refusal:
            if "timeout" in str(refusal):
                raise LinkError(f"{self._hop} did not answer the login. Check the board's load.") from None
        if not self._connection.is_active():
            raise MeasureError(
                f"{self._hop} closed the connection during the login, perhaps after too many keys. "
                "Name the right one as `identity_file`."
            )
        return self._connection.is_authenticated()

    def _keys(self) -> Generator[paramiko.PKey, None, None]:
        """Named files first, since a server allows few attempts; those that need a passphrase last."""
        hop = self._hop
        plain: list[paramiko.PKey] = []
        locked: list[Path] = []
        for path in filter(Path.is_file, hop.key_files):
            try:
                plain.append(paramiko.PKey.from_path(path))
            except (paramiko.PasswordRequiredException, TypeError):
                locked.append(path)
            except _BAD_KEY:
                self._remarks.append(f"{path} is not an Ed25519, ECDSA or RSA private key.")
        if hop.keys_are_named:
            yield from plain
        public_halves = " ".join(_read_public_half(path) for path in hop.key_files)
        with (
            contextlib.suppress(paramiko.SSHException, OSError),
            contextlib.closing(paramiko.Agent()) as agent,
        ):
            held = agent.get_keys()
            named = [key for key in held if key.get_base64() in public_halves]
            yield from named
            if hop.keys_are_named:
                yield from self._unlocked(locked)
            if not hop.identities_only:
                yield from (key for key in held if key not in named)
        if not hop.keys_are_named:
            yield from plain
        yield from self._unlocked(locked)

    def _unlocked(self, locked: list[Path]) -> Iterator[paramiko.PKey]:
        while locked:
            path = locked.pop(0)
            prompt = f"Passphrase for {path}"
            passphrase = self._secret(self._hop.passphrase_env, prompt)
            if passphrase is None:
                self._remarks.append(f"{path} needs a passphrase: set {self._hop.passphrase_env}, or use ssh-agent.")
                continue
            try:
                key = paramiko.PKey.from_path(path, passphrase.encode())  # type: ignore[arg-type]  # the stub is wrong
            except _BAD_KEY:
                _typed_secrets.pop(prompt, None)
                self._remarks.append(f"The passphrase for {path} is wrong.")
            else:
                yield key

    def _secret(self, variable: str, prompt: str) -> str | None:
        if os.environ.get(variable):
            return os.environ[variable]
        with _asking:
            if self._asker and prompt not in _typed_secrets:
                _typed_secrets[prompt] = self._asker.secret(prompt)
            return _typed_secrets.get(prompt)


def _read_public_half(key_file: Path) -> str:
    try:
        return Path(str(key_file).removesuffix(".pub") + ".pub").read_text(errors="replace")
    except OSError:
        return ""
