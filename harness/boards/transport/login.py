"""Logs in as ssh does: with nothing, then keys, then a password. Secrets come from the environment or a prompt."""

import contextlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paramiko
from paramiko.auth_handler import AuthHandler

from harness.boards.transport.keys import BAD_KEY, offered_keys
from harness.boards.transport.ssh_config import Hop
from harness.errors import LinkError, MeasureError
from harness.observer import Asker

# In memory only, so that a fleet or a reconnection asks once.
_typed_secrets: dict[str, str] = {}
_asking = threading.Lock()


class _Attempts(AuthHandler):
    """paramiko asks for the login service before every attempt. Servers written in Go hang up at the second time."""

    _has_asked = False

    def _request_auth(self) -> None:
        if self._has_asked:
            self._parse_service_accept(paramiko.Message(b"\0\0\0\x0cssh-userauth"))  # type: ignore[attr-defined]
        else:
            self._has_asked = True
            super()._request_auth()  # type: ignore[misc]


class Login:
    def __init__(self, connection: paramiko.Transport, hop: Hop, asker: Asker | None) -> None:
        self._connection = connection
        self._attempts = connection.auth_handler = _Attempts(connection)
        self._hop = hop
        self._asker = asker
        self._methods = {"publickey", "password"}
        self._remarks: list[str] = []

    def perform(self) -> None:
        hop, attempts = self._hop, self._attempts
        if self._attempt(attempts.auth_none):  # enough for Tailscale, and it tells the server's methods
            return
        with contextlib.closing(offered_keys(hop, self._unlock, self._remarks)) as keys:
            while hop.uses_keys and "publickey" in self._methods and (key := next(keys, None)):
                if self._attempt(attempts.auth_publickey, key):
                    return
        if self._methods & {"password", "keyboard-interactive"}:
            prompt = f"Password for {hop}"
            password = self._secret(hop.password_env, prompt)
            if password is None:
                self._remarks.append(f"For a password, set {hop.password_env}.")
            elif self._offer_password(password):
                return
            else:
                _typed_secrets.pop(prompt, None)
                self._remarks.append("The password was refused.")
        cure = "Check `user`, and install your key there with `ssh-copy-id` or name it as `identity_file`."
        if not self._methods & {"publickey", "password", "keyboard-interactive"}:
            cure = f"It takes only {', '.join(sorted(self._methods)) or 'other logins'}. Check `user`, and its rules."
        raise MeasureError(" ".join([f"{hop} refused the login.{self._banner()}", *self._remarks, cure]))

    def _offer_password(self, password: str) -> bool:
        if "password" in self._methods:
            return self._attempt(self._attempts.auth_password, password)
        unused = [password]  # a later question, such as for a one-time code, must not get it
        return self._attempt(
            self._attempts.auth_interactive,
            lambda _title, _help, asked: [unused.pop() if unused else "" for _ in asked],
        )

    def _attempt(self, offer: Callable[..., None], *credentials: Any) -> bool:
        answered = threading.Event()
        try:
            offer(self._hop.user, *credentials, answered)
            self._methods = set(self._attempts.wait_for_response(answered)) or self._methods
        except paramiko.BadAuthenticationType as refusal:
            self._methods = set(refusal.allowed_types)
        except paramiko.AuthenticationException as refusal:
            if "timeout" in str(refusal):
                cure = self._banner() or " Check the board's load."
                raise LinkError(f"{self._hop} did not answer the login.{cure}") from None
        except paramiko.SSHException as error:  # such as an agent that will not sign
            self._remarks.append(f"A key could not be used: {error}.")
        if not self._connection.is_active():
            raise MeasureError(
                f"{self._hop} closed the connection during the login, perhaps after too many keys.{self._banner()} "
                "Name the right one as `identity_file`."
            )
        return self._connection.is_authenticated()

    def _banner(self) -> str:
        """Tailscale says there why it refuses, or which page to visit."""
        banner: Any = self._attempts.banner
        return f" It says: {' '.join(banner.decode(errors='replace').split())[:300]}" if banner else ""

    def _unlock(self, path: Path) -> paramiko.PKey | None:
        prompt = f"Passphrase for {path}"
        passphrase = self._secret(self._hop.passphrase_env, prompt)
        if passphrase is None:
            self._remarks.append(f"{path} needs a passphrase: set {self._hop.passphrase_env}, or use ssh-agent.")
            return None
        try:
            return paramiko.PKey.from_path(path, passphrase.encode())  # type: ignore[arg-type]  # the stub is wrong
        except BAD_KEY:
            _typed_secrets.pop(prompt, None)
            self._remarks.append(f"The passphrase for {path} is wrong.")
            return None

    def _secret(self, variable: str, prompt: str) -> str | None:
        if os.environ.get(variable):
            return os.environ[variable]
        with _asking:
            if self._asker and prompt not in _typed_secrets:
                _typed_secrets[prompt] = self._asker.secret(prompt)
            return _typed_secrets.get(prompt)
