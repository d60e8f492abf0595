"""Logging in to real servers, and trusting them."""

import os
import pty
import select
import socket
import subprocess

import pytest

from tests.support.sandbox import HOME, PASSWORD, inside
from tests.support.servers import LOOPBACK, Dropbear, Sshd, free_port, make_key, public_key
from tests.support.workspace import wait_for


def on_a_terminal(ws, replies, *arguments):
    """Runs a command on a pseudo-terminal, answering each prompt once. Returns its exit code and screen."""
    ours, theirs = pty.openpty()
    name = os.ttyname(theirs)
    process = ws.start(
        *arguments,
        env={"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: os.close(os.open(name, os.O_RDWR)),  # makes it the controlling terminal
    )
    screen, replies = "", dict(replies)
    while select.select([ours], [], [], 0.1)[0] or process.poll() is None:
        if select.select([ours], [], [], 0)[0]:
            screen += os.read(ours, 1 << 16).decode(errors="replace")
        for prompt in [prompt for prompt in replies if prompt in screen]:
            os.write(ours, replies.pop(prompt).encode() + b"\n")
    assert not replies, screen
    return process.returncode, screen


def test_an_unknown_host_is_refused_with_the_line_that_trusts_it(tiny, sshd):
    tiny.target("board", **sshd.settings())
    line = sshd.known_hosts.read_text().strip()
    sshd.known_hosts.write_text("@cert-authority * ssh-ed25519 AAAA\nnot a line\n")
    assert line in tiny("deploy", "--yes", expect=3).err.splitlines()
    assert not (sshd.folder / "work").exists()
    sshd.known_hosts.write_text(line + "\n")
    subprocess.run(["ssh-keygen", "-H", "-f", sshd.known_hosts], check=True, capture_output=True)
    assert "ready" in tiny("deploy").out


def test_an_unknown_host_is_trusted_only_by_consent_on_a_terminal(tiny, sshd):
    tiny.target("board", **sshd.settings())
    line = sshd.known_hosts.read_text()
    sshd.known_hosts.write_text("# no newline")
    assert on_a_terminal(tiny, {"Trust it?": "n"}, "deploy")[0] == 3
    code, screen = on_a_terminal(tiny, {"Trust it?": "y"}, "run", "--runs", 3)
    assert code == 0 and "SHA256:" in screen and "━" in screen
    assert sshd.known_hosts.read_text() == "# no newline\n" + line


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_a_changed_key_is_refused_even_on_a_terminal(tiny, sshd, tmp_path, kind):
    tiny.target("board", **sshd.settings())
    sshd.known_hosts.write_text(f"[{LOOPBACK}]:{sshd.port} {public_key(make_key(tmp_path / 'other', kind))}\n")
    code, screen = on_a_terminal(tiny, {}, "deploy")
    assert code == 3 and "has changed" in screen and "ssh-keygen -R" in screen and "Trust it?" not in screen


def test_a_revoked_key_is_refused(tiny, sshd):
    tiny.target("board", **sshd.settings())
    sshd.known_hosts.write_text(sshd.known_hosts.read_text() + f"@revoked * {public_key(sshd.host_key)}\n")
    assert "revoked" in tiny("deploy", expect=3).err


def assert_nowhere(secret, ws, *texts):
    stored = [path.read_bytes() for path in (ws.root / "results").rglob("*") if path.is_file()]
    assert stored and not any(secret.encode() in each for each in stored) and not any(secret in each for each in texts)


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
def test_a_passphrase_comes_from_the_environment_or_a_prompt(tiny, sshd, tmp_path, kind):
    key = make_key(tmp_path / "locked", kind, "open sesame")
    sshd.authorized_keys.write_text(public_key(key))
    tiny.target("board", **sshd.settings(identity_file=key))
    assert "set HARNESS_SSH_PASSPHRASE" in tiny("deploy", expect=3).err
    assert "is wrong" in tiny("deploy", expect=3, env={"HARNESS_SSH_PASSPHRASE": "guess"}).err
    outcome = tiny("run", "--runs", 1, env={"HARNESS_SSH_PASSPHRASE": "open sesame"})
    code, screen = on_a_terminal(tiny, {"Passphrase for": "open sesame"}, "deploy")
    assert code == 0
    assert_nowhere("open sesame", tiny, outcome.text, screen)


def test_a_password_comes_from_the_environment_or_a_prompt(tiny, sandbox):
    tiny.target("board", **sandbox().user_settings(identity_file=None, password_env="BOARD_PASSWORD"))
    assert "set BOARD_PASSWORD" in tiny("deploy", expect=3).err
    assert "password was refused" in tiny("deploy", expect=3, env={"BOARD_PASSWORD": "guess"}).err
    outcome = tiny("run", "--runs", 1, env={"BOARD_PASSWORD": PASSWORD})
    code, screen = on_a_terminal(tiny, {"Password for": PASSWORD}, "deploy")
    assert code == 0
    assert_nowhere(PASSWORD, tiny, outcome.text, screen)


def test_a_password_in_a_file_or_an_address_is_refused_unseen(tiny):
    tiny.target("board", host=LOOPBACK, port=free_port(), Password="hunter2")
    for arguments in ([], ["--target", f"ssh://me:hunter2@{LOOPBACK}:{free_port()}"]):
        error = tiny("run", *arguments, expect=2).err
        assert "HARNESS_SSH_PASSWORD" in error and "hunter2" not in error


def test_a_key_in_the_agent(tiny, sshd, tmp_path_factory):
    address = tmp_path_factory.mktemp("agent") / "s"
    environment = {"SSH_AUTH_SOCK": str(address)}
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_for(address.exists)
            subprocess.run(["ssh-add", "-q", sshd.identity_file], env=os.environ | environment, check=True)
            tiny.target("board", **sshd.settings(identity_file=None))
            assert "refused the login" in tiny("deploy", expect=3).err
            assert "ready" in tiny("deploy", env=environment).out
        finally:
            agent.kill()


def test_an_alias_through_include_and_proxy_jump_uses_one_connection(tiny, sshd, stoppable, tmp_path):
    jump = stoppable(Sshd(tmp_path / "jump"))
    (tiny.home / ".ssh/conf.d").mkdir(parents=True)
    (tiny.home / ".ssh/config").write_text("Include conf.d/*\nHost lab-pi\n  ProxyJump Gateway\n")
    for alias, server in (("lab-pi", sshd), ("Gateway", jump)):
        (tiny.home / ".ssh/conf.d" / alias).write_text(
            f"Host {alias}\n  HostName {LOOPBACK}\n  Port {server.port}\n"
            f"  IdentityFile {server.identity_file}\n  UserKnownHostsFile {server.known_hosts}\n"
        )
    tiny.target("board", **sshd.settings(host="lab-pi", port=None, user=None, identity_file=None, known_hosts=None))
    tiny("run", "--runs", 3)
    assert [(each.folder / "log").read_text().count("Accepted publickey") for each in (jump, sshd)] == [1, 1]


def test_an_address_needs_no_target_file_and_gets_its_runtime_installed(tiny, stoppable, tmp_path):
    server = stoppable(Sshd(tmp_path / "board", SetEnv=f"HOME={tmp_path / 'board'} PATH={tmp_path / 'bin'}"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sh").symlink_to("/bin/sh")
    subprocess.run([server.settings()["python"], "-m", "venv", "--without-pip", tmp_path], check=True)
    (tiny.home / ".ssh").mkdir()
    (tiny.home / ".ssh/id_ed25519").write_bytes(server.identity_file.read_bytes())
    (tiny.home / ".ssh/known_hosts").write_bytes(server.known_hosts.read_bytes())
    address = f"{server.settings()['user']}@{LOOPBACK}:{server.port}"
    assert "installing ai-edge-litert" in tiny("run", "--target", f"ssh://{address}", "--runs", 1).err
    assert tiny.rows("summary.csv")[0]["target"] == address
    assert "Copied nothing" in tiny("deploy", "--target", f"ssh://{address}").out


def test_unreachable_targets_are_named_and_cost_the_others_nothing(tiny):
    with socket.create_server((LOOPBACK, 0)) as mute:
        tiny.target("closed", host=LOOPBACK, port=free_port())
        tiny.target("mute", host=LOOPBACK, port=mute.getsockname()[1], link_timeout_s=1)
        tiny.target("local")
        errors = [line for line in tiny("run", "--runs", 1, expect=3).err.splitlines() if line.startswith("error")]
    assert len(errors) == 2 and "closed" in errors[0] and "refused" in errors[0] and "mute" in errors[1]
    assert [row["status"] for row in tiny.rows("summary.csv")] == ["failed", "ok", "failed"]


def test_dropbear_works_as_the_server(tiny, sandbox):
    tiny.target("board", **sandbox(kind=Dropbear).user_settings())
    tiny("run", "--runs", 3)
    assert tiny.rows("summary.csv")[0]["n"] == "3"


@pytest.mark.parametrize(("shell", "script"), [("tcsh", ".cshrc"), ("fish", ".config/fish/config.fish")])
def test_any_login_shell_and_its_banner(tiny, sandbox, shell, script):
    server = sandbox(shell=f"/usr/bin/{shell}")
    greeting = inside(server.root, f"{HOME}/{script}")
    greeting.parent.mkdir(parents=True, exist_ok=True)
    greeting.write_text("echo 'Welcome {\"ready\": true}'; echo -n 'no newline'\n")
    tiny.target("board", **server.user_settings(workdir="~/it's here!"))
    assert "ready" in tiny("deploy").out
    assert (server.home / "it's here!/harness-store").is_dir()
