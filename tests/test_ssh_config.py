"""Each set-up goes to the real `ssh` and to the harness. They reach the same server, or both refuse."""

import getpass
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.sandbox import USER, write_script
from tests.support.servers import LOOPBACK, Sshd, make_key, public_key
from tests.support.workspace import wait_for

PI, OTHER = "pi", "other"
# The lines that end every file, for whatever a set-up leaves open.
REST = "Host *\nHostName {loopback}\nUserKnownHostsFile {dir}/known_hosts\nIdentityAgent none\n"
KEY = "IdentityFile {dir}/key\n"
FORWARD = "ssh -F {dir}/config -W %h:%p gate"
GATE = "Host gate\nPort {other}\nProxyCommand none\n"

# The file's first lines, the server that is reached, and any keys of the target.
SETUPS = {
    "match-capital-host": ("Match Host other\nPort {other}\nHost pi\nPort {pi}", PI),
    "comment-after-host": ("Host work # not the pi\nPort {other}\nHost pi\nPort {pi}", PI),
    "comments-after-values": ("Host pi\nPort {pi} # termux\nHostName {loopback} # lab", PI),
    "equals-and-quotes": ('HOST = "pi"\r\n  port={pi}\r', PI),
    "negated-pattern": ("Host p* !pi\nPort {other}\nHost p?\nPort {pi}", PI),
    "match-final": ("Match final all\nPort {pi}", PI),
    "match-exec": ('Match exec "test %n = pi"\nPort {pi}\nMatch all\nPort {other}', PI),
    "canonicalize": ("CanonicalizeHostname yes\nHost {loopback}\nPort {pi}", PI),
    "include": ("Include {dir}/included", PI),
    "targets-port-wins": ("Host pi\nPort {other}", PI, {"port": PI}),
    "proxy-none-first": ("Host pi\nPort {pi}\nProxyCommand none\nHost *\nProxyJump {loopback}:1", PI),
    "two-jumps": ("Host pi\nPort {pi}\nProxyJump gate,ssh://{user}@gate:{other}\n" + GATE, PI),
    "proxy-needs-a-shell": ("Host pi\nPort {pi}\nProxyCommand $(echo " + FORWARD + ") 2>/dev/null\n" + GATE, PI),
    "proxy-takes-targets-port": ("Host pi\nPort {other}\nProxyCommand " + FORWARD + "\n" + GATE, PI, {"port": PI}),
    "proxy-passes-a-socket": ("Host pi\nPort {pi}\nProxyUseFdpass yes\nProxyCommand {dir}/pass %h %p", PI),
    "proxy-fails": ("Host pi\nPort {pi}\nProxyCommand false", None),
    "jump-by-address": ("Host pi\nPort {pi}\nProxyJump {loopback}:{other}", PI),
    "bad-keyword": ("Host pi\nPort {pi}\nPrt 1", None),
    "known-hosts-tokens": ("Port {pi}\nHostKeyAlias lab\nUserKnownHostsFile %d/{up}{dir}/%k", PI),
    "known-hosts-with-a-space": ('Port {pi}\nUserKnownHostsFile {dir}/none "{dir}/my hosts"', PI),
    "known-without-port": ("Port {pi}\nUserKnownHostsFile {dir}/portless", PI),
    "other-key-without-port": ("Port {other}\nUserKnownHostsFile {dir}/portless", None),
    "changed-key-before-portless": ("Port {pi}\nUserKnownHostsFile {dir}/changed {dir}/portless", None),
    "commented-out-host": ("Port {pi}\nUserKnownHostsFile {dir}/commented", None),
    "identity-tokens": ("Port {pi}\nIdentityFile {dir}/key-%r-%p", PI),
    "wrong-key-first": ("Port {pi}\nIdentityFile {dir}/stranger\nIdentityFile {dir}/key", PI),
    "wrong-key-only": ("Port {pi}\nIdentityFile {dir}/stranger", None),
    "keys-turned-off": ("Port {pi}\nPubkeyAuthentication no", None),
    "identity-agent": ('Port {pi}\nIdentityAgent "{agent}"\nIdentityFile {dir}/stranger', PI),
    "agent-by-variable": ("Port {pi}\nIdentityAgent $LAB_AGENT\nIdentityFile {dir}/stranger", PI),
    "agent-by-public-key": ("Port {pi}\nIdentityAgent $LAB_AGENT\nIdentitiesOnly yes\nIdentityFile {dir}/half.pub", PI),
    "agent-left-out": ("Port {pi}\nIdentityAgent $LAB_AGENT\nIdentitiesOnly yes\nIdentityFile {dir}/stranger", None),
    "certificate-file": ("Port {pi}\nIdentityFile {dir}/stranger\nCertificateFile {dir}/signed", PI),
    "certificate-beside-rsa-key": ("Port {pi}\nIdentityFile {dir}/rsa", PI),
    "certificate-in-agent": ("Port {other}\nIdentityAgent $CERT_AGENT\nIdentityFile {dir}/stranger", OTHER),
    "expired-certificate": ("Port {pi}\nIdentityFile {dir}/expired", PI),
}

_PASS_SOCKET = """import socket, sys
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
socket.send_fds(socket.socket(fileno=1), [b"x"], [link.fileno()])"""


class Lab:
    def __init__(self, folder):
        self.folder, authority = folder, make_key(folder / "authority")
        options = {"TrustedUserCAKeys": f"{authority}.pub", "LogLevel": "DEBUG3"}
        self.servers = {name: Sshd(folder / name, **options) for name in (PI, OTHER)}
        key, stranger, rsa = make_key(folder / "key"), make_key(folder / "stranger"), make_key(folder / "rsa", "rsa")
        for server in self.servers.values():
            server.authorized_keys.write_text(public_key(key))
        port, host_key = self.servers[PI].port, public_key(self.servers[PI].host_key)
        for name in (f"key-{getpass.getuser()}-{port}", "expired"):
            shutil.copy(key, folder / name)
        for name, text in {
            "known_hosts": "".join(each.known_hosts.read_text() for each in self.servers.values()),
            "my hosts": f"[{LOOPBACK}]:{port} {host_key}",
            "lab": f"lab {host_key}",
            "portless": f"{LOOPBACK} {host_key}",
            "changed": f"[{LOOPBACK}]:{port} {public_key(stranger)}",
            "commented": f"#old,[{LOOPBACK}]:{port} {host_key}",
            "included": f"Host pi\nPort {port}",
            "half.pub": public_key(key),
            "expired.pub": public_key(key),
        }.items():
            (folder / name).write_text(text + "\n")
        for name, period in (("stranger", "+1d"), ("rsa", "+1d"), ("expired", "-2d:-1d")):
            sign = ["ssh-keygen", "-q", "-s", authority, "-I", name, "-n", getpass.getuser(), "-V", period]
            subprocess.run([*sign, folder / f"{name}.pub"], check=True)
        (folder / "stranger-cert.pub").rename(folder / "signed")
        write_script(folder / "pass", _PASS_SOCKET, sys.executable)
        self.sockets, self.agents = {"LAB_AGENT": str(folder / "an agent"), "CERT_AGENT": str(folder / "certs")}, []
        for address, held in zip(self.sockets.values(), (key, rsa), strict=True):
            self.agents.append(subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL))
            wait_for(Path(address).exists)
            subprocess.run(["ssh-add", "-q", held], env=os.environ | {"SSH_AUTH_SOCK": address}, check=True)

    def config(self, start):
        text = f"{start}\n{REST}{KEY * ('IdentityFile' not in start)}"
        names = {name: server.port for name, server in self.servers.items()}
        names |= {"dir": self.folder, "loopback": LOOPBACK, "user": getpass.getuser(), "up": "../" * 8}
        (self.folder / "config").write_text(text.format(**names, agent=self.sockets["LAB_AGENT"]))
        return self.folder / "config"

    def log(self, name):
        return (self.servers[name].folder / "log").read_text()

    def reached_by(self, command):
        """The server that ran a command, if the client succeeded."""
        before = {name: self.log(name).count("Starting session") for name in self.servers}
        succeeded = command() == 0
        reached = [name for name in self.servers if self.log(name).count("Starting session") > before[name]]
        assert len(reached) == succeeded
        return reached[0] if reached else None

    def reached_by_ssh(self, config, *arguments):
        argv = ["ssh", "-F", config, "-oBatchMode=yes", *map(str, arguments), "true"]
        return self.reached_by(lambda: subprocess.run(argv, env=os.environ | self.sockets, timeout=60).returncode)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    made = Lab(tmp_path_factory.mktemp("lab"))
    yield made
    for server in made.servers.values():
        server.stop()
    for agent in made.agents:
        agent.kill()
        agent.wait()


@pytest.mark.parametrize("name", SETUPS)
def test_the_harness_goes_where_ssh_goes(ws, lab, name):
    start, expected, keys = (*SETUPS[name], {})[:3]
    config, port = lab.config(start), lab.servers[keys["port"]].port if keys else None
    assert lab.reached_by_ssh(config, *(["-p", port] if port else []), "pi") == expected
    ws.target("board", host="pi", port=port, ssh_config=config, python=sys.executable)
    assert lab.reached_by(lambda: ws("clean", expect=None, env=lab.sockets).code) == expected


def test_an_address_keeps_the_letter_case_of_its_alias(ws, lab):
    config = lab.config("Host Pi4\nPort {pi}\nHost *\nPort {other}")
    (ws.home / ".ssh").mkdir()
    shutil.copy(config, ws.home / ".ssh/config")
    assert lab.reached_by_ssh(config, "ssh://Pi4") == PI
    assert lab.reached_by(lambda: ws("clean", "--target", "ssh://Pi4").code) == PI


def test_the_login_service_is_asked_for_once_as_servers_written_in_go_require(ws, lab):
    ws.target("board", host="pi", ssh_config=lab.config(SETUPS["wrong-key-first"][0]), python=sys.executable)
    before = lab.log(PI)
    ws("clean")
    assert lab.log(PI)[len(before) :].count("receive packet: type 5 ") == 1


def test_a_server_that_wants_no_credentials(ws, sandbox):
    server = sandbox(PermitEmptyPasswords="yes", PubkeyAuthentication="no")
    (server.root / "etc/shadow").write_text(f"{USER}::19000:0:99999:7:::\n")
    options = ["-F/dev/null", "-oBatchMode=yes", f"-oUserKnownHostsFile={server.known_hosts}", f"-p{server.port}"]
    subprocess.run(["ssh", *options, f"{USER}@{LOOPBACK}", "true"], check=True)
    ws.target("board", **server.user_settings(identity_file=None))
    ws("clean")
    assert (server.folder / "log").read_text().count("Accepted none") == 2


def test_a_failing_proxy_command_is_quoted_and_gets_no_secret(ws, lab):
    config = lab.config("ProxyCommand sh -c 'echo \"no route, $HARNESS_SSH_PASSWORD.\" >&2'")
    ws.target("board", host="pi", ssh_config=config)
    assert "said: no route, ." in ws("clean", expect=3, env={"HARNESS_SSH_PASSWORD": "hunter2"}).err
    ws.target("board", host="pi;touch", ssh_config=config)
    assert "is not a host's name" in ws("clean", expect=2).err


def test_a_loop_of_jumps_is_refused(ws, lab):
    """The real ssh is not given this one, since it starts itself without end."""
    ws.target("board", host="pi", ssh_config=lab.config("Host *\nPort {pi}\nProxyJump pi"))
    assert "form a loop" in ws("clean", expect=2).err


def test_without_ssh_a_targets_own_keys_work_and_an_alias_is_explained(ws, lab, sshd, tmp_path):
    no_ssh = {"PATH": str(tmp_path / "empty")}
    ws.target("board", **sshd.settings())
    ws("clean", env=no_ssh)
    ws.target("board", host="pi", ssh_config=lab.config("Host work pi\nPort {pi}"))
    assert "needs `ssh`" in ws("clean", expect=2, env=no_ssh).err
