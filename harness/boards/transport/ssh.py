"""A target over one SSH connection."""

import contextlib
import logging
import socket
import threading
from typing import Any

import paramiko

from harness.boards.transport import host_keys
from harness.boards.transport.login import Login
from harness.boards.transport.proxy import Proxy
from harness.boards.transport.ssh_config import Hop, route, unknown_name_cure
from harness.errors import LinkError
from harness.observer import Asker
from harness.workspace.target import Target

# Without a handler, paramiko's thread prints tracebacks of errors that are reported here.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

_CIPHERS_FIRST = ("aes128-gcm@openssh.com",)  # one pass over the data, not two


class SshTransport:
    def __init__(self, target: Target, asker: Asker | None) -> None:
        self._timeout_s = target.link_timeout_s
        self._connections: list[paramiko.Transport] = []
        self._environment = target.environment_without_secrets()
        self._proxy: Proxy | None = None
        hops = route(target)
        try:
            for hop in hops:
                self._connect(hop, asker)
        except BaseException:
            self.close()
            raise

    def start_shell(self) -> paramiko.Channel:
        # paramiko waits for ever for the answer to `exec`.
        watchdog = threading.Timer(self._timeout_s, self.close)
        watchdog.daemon = True
        watchdog.start()
        try:
            channel = self._connections[-1].open_session(timeout=self._timeout_s)
            channel.set_combine_stderr(True)
            # The one word that every login shell reads alike. The script follows on stdin.
            channel.exec_command("sh")
        except (paramiko.SSHException, EOFError, OSError) as error:
            raise LinkError(f"The SSH server started no shell ({error}). Check that `ssh` can run commands.") from None
        finally:
            watchdog.cancel()
        return channel

    def close(self) -> None:
        for connection in reversed(self._connections):
            connection.close()
        if self._proxy:
            self._proxy.close()

    def _connect(self, hop: Hop, asker: Asker | None) -> None:
        try:
            connection = paramiko.Transport(self._open_socket(hop))
            self._connections.append(connection)
            connection.banner_timeout = connection.handshake_timeout = connection.auth_timeout = self._timeout_s
            known_types = {key_type for key_type, _, _ in host_keys.known_keys(hop)}
            if "ssh-rsa" in known_types:
                known_types |= {"rsa-sha2-512", "rsa-sha2-256"}
            options = connection.get_security_options()
            options.key_types = sorted(options.key_types, key=lambda each: each not in known_types)
            options.ciphers = sorted(options.ciphers, key=lambda each: each not in _CIPHERS_FIRST)
            connection.start_client(timeout=self._timeout_s)
            host_keys.verify(hop, connection.get_remote_server_key(), asker)
            Login(connection, hop, asker).perform()
        except (paramiko.SSHException, EOFError, OSError, UnicodeError) as error:
            said = self._proxy.last_words() if self._proxy else ""
            proxy = f" Its ProxyCommand said: {said}" if said else ""
            raise LinkError(f"Cannot reach {hop}: {_cause_and_cure(error, hop)}{proxy}") from None

    def _open_socket(self, hop: Hop) -> Any:
        if self._connections:
            destination, origin = (hop.hostname, hop.port), ("127.0.0.1", 0)
            return self._connections[-1].open_channel("direct-tcpip", destination, origin, timeout=self._timeout_s)
        if hop.proxy_command:
            self._proxy = Proxy(hop.proxy_command, self._environment)
            return self._proxy.link(self._timeout_s, is_passed=hop.proxy_passes_socket)
        link = socket.create_connection((hop.hostname, hop.port), timeout=self._timeout_s)
        # paramiko leaves this off, and each small message then waits 40 ms.
        with contextlib.suppress(OSError):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return link


def _cause_and_cure(error: Exception, hop: Hop) -> str:
    if isinstance(error, socket.gaierror | UnicodeError):
        return f"the name is not known. {unknown_name_cure()}"
    if isinstance(error, ConnectionRefusedError):
        termux = " Termux listens on port 8022, once `sshd` is started there." if hop.port in (22, 8022) else ""
        return f"the connection was refused. Turn on SSH there, and check `port`.{termux}"
    if isinstance(error, paramiko.SSHException | EOFError):
        return f"no SSH server answered as it should ({str(error) or 'it hung up'}). Check `host` and `port`."
    return f"{getattr(error, 'strerror', None) or 'no answer'}. Check that the board is on, and on this network."
