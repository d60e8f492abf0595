"""Real SSH servers on loopback, and a relay that can cut or silence the link to one."""

import contextlib
import getpass
import math
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time

import psutil

from tests.support.workspace import wait_for

LOOPBACK = "127.0.0.1"

_BUFFERED_S = 0.02  # so that a late wake-up of the relay leaves no gap on the link


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def make_key(path, kind="ed25519", passphrase=""):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-C", "", "-f", path], check=True)
    return path


def public_key(path):
    return path.with_name(path.name + ".pub").read_text().strip()


def program(name):
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    assert found, f"{name} is not installed; tests/run installs it"
    return found


class Sshd:
    """OpenSSH, for the current user. `wrapper` is a command that the server is started through."""

    def __init__(self, folder, wrapper=(), port=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.wrapper = folder, port or free_port(), list(wrapper)
        self.identity_file, self.host_key = make_key(folder / "client"), make_key(folder / "host")
        self.authorized_keys, self.known_hosts = folder / "authorized_keys", folder / "known_hosts"
        self.authorized_keys.write_text(public_key(self.identity_file) + "\n")
        self.argv = self._configure(options)
        self.trust(self.port)
        self.start()

    def _configure(self, options):
        options = {
            "ListenAddress": f"{LOOPBACK}:{self.port}",
            "HostKey": self.host_key,
            "AuthorizedKeysFile": self.authorized_keys,
            "PidFile": "none",
            "StrictModes": "no",
            "UsePAM": "no",
            "PasswordAuthentication": "no",
            "KbdInteractiveAuthentication": "no",
            "MaxStartups": 200,
            # Keeps the real user's login scripts and home out of it.
            "SetEnv": f"HOME={self.folder}",
        } | options
        (self.folder / "sshd_config").write_text("".join(f"{key} {value}\n" for key, value in options.items() if value))
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        return [program("sshd"), "-D", "-e", "-f", str(self.folder / "sshd_config")]

    def trust(self, port):
        with open(self.known_hosts, "a") as file:
            file.write(f"[{LOOPBACK}]:{port} {public_key(self.host_key)}\n")

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen([*self.wrapper, *self.argv], stdin=subprocess.DEVNULL, stderr=log)

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, self.port)) == 0

        wait_for(answers)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def stop(self):
        """As a power cut would: every process dies at once."""
        if self.process.poll() is None:
            for each in [*self.descendants(), self.process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            self.process.wait()

    def settings(self, **changes):
        """For a target's file."""
        return {
            "host": LOOPBACK,
            "port": self.port,
            "user": getpass.getuser(),
            "identity_file": self.identity_file,
            "known_hosts": self.known_hosts,
            "python": sys.executable,
            "workdir": self.folder / "work",
        } | changes


class Dropbear(Sshd):
    def _configure(self, options):
        host_key = self.folder / "dropbear_host"
        subprocess.run([program("dropbearconvert"), "openssh", "dropbear", self.host_key, host_key], check=True)
        return [
            program("dropbear"),
            "-F",
            "-E",
            "-r",
            str(host_key),
            "-p",
            f"{LOOPBACK}:{self.port}",
            "-P",
            "/dev/null",
        ]


class Relay:
    """Carries connections to `server`. It can slow them, drop them, or swallow their bytes as dead Wi-Fi does."""

    def __init__(self, server, bytes_a_second=math.inf, round_trip_s=0):
        self._bytes_a_second, self._delay_s = bytes_a_second, round_trip_s / 2
        self._upstream_port = server.port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.connections = 0
        self.cut_after_bytes = None
        self._sockets, self._silenced = [], set()
        server.trust(self.port)
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self):
        for each in list(self._sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def silence(self):
        self._silenced.update(self._sockets)

    def stop(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection((LOOPBACK, self._upstream_port))
                self.connections += 1
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        carried_bytes, free_s, in_flight = 0, 0, queue.SimpleQueue()
        threading.Thread(target=self._deliver, args=(source, sink, in_flight), daemon=True).start()
        with contextlib.suppress(OSError):
            while data := source.recv(int(min(1 << 16, self._bytes_a_second / 20))):
                carried_bytes += len(data)
                if self.cut_after_bytes and carried_bytes > self.cut_after_bytes:
                    self.cut_after_bytes = None
                    break
                free_s = max(free_s, time.monotonic()) + len(data) / self._bytes_a_second
                in_flight.put((free_s + self._delay_s, data))
                time.sleep(max(free_s - time.monotonic() - _BUFFERED_S, 0))
        in_flight.put((0, b""))

    def _deliver(self, source, sink, in_flight):
        with contextlib.suppress(OSError):
            while (packet := in_flight.get())[1]:
                time.sleep(max(packet[0] - time.monotonic(), 0))
                if source not in self._silenced:
                    sink.sendall(packet[1])
        for end in () if source in self._silenced else (sink, source):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
