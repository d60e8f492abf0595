"""Slow and broken links, and things that would wait for ever."""

import os
import re
import signal

import psutil
import pytest

from recipes.networks import equal_layers
from tests.support.sandbox import write_script
from tests.support.servers import LOOPBACK, Relay, Sshd
from tests.support.workspace import wait_for


def stored_sizes(server):
    return [path.stat().st_size for path in server.folder.glob("work/harness-store/files/*")]


def test_an_upload_that_outlasts_the_timeout_behind_a_jump_host_is_copied_once(tiny, sshd, stoppable, tmp_path):
    jump = stoppable(Sshd(tmp_path / "jump"))
    jump.authorized_keys.write_text(sshd.authorized_keys.read_text())
    relay = stoppable(Relay(jump, bytes_a_second=70_000))
    sshd.known_hosts.write_text(sshd.known_hosts.read_text() + jump.known_hosts.read_text())
    config = tiny.write("config", f"Host board\nHostName {LOOPBACK}\nProxyJump {LOOPBACK}:{relay.port}\n")
    size_bytes = equal_layers(tiny.root / "models/tiny.tflite", 20).stat().st_size
    tiny.target("board", **sshd.settings(host="board", ssh_config=config, link_timeout_s=3))
    assert size_bytes > 70_000 * 3 * 3 and "reconnecting" not in tiny("deploy").err
    assert (stored_sizes(sshd), relay.connections) == ([size_bytes], 1)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_an_interrupted_copy_goes_on_where_it_stopped(tiny, sshd, stoppable, is_damaged):
    relay = stoppable(Relay(sshd, bytes_a_second=4_000_000))
    size_bytes = equal_layers(tiny.root / "models/tiny.tflite", 100).stat().st_size
    tiny.target("board", **sshd.settings(port=relay.port, reconnect_s=0))
    relay.cut_after_bytes = size_bytes * 2 // 3
    tiny("deploy", expect=3)
    wait_for(lambda: not sshd.descendants())
    (part,) = sshd.folder.glob("work/harness-store/unfinished*/*")
    kept_bytes = part.stat().st_size
    if is_damaged:
        part.write_bytes(bytes(kept_bytes))
    copied_bytes = tiny("deploy", "--json").json["board"]["copied_bytes"]
    assert kept_bytes > size_bytes / 4 and copied_bytes == size_bytes - kept_bytes * (not is_damaged)
    assert stored_sizes(sshd) == [size_bytes] and not part.exists()


def test_a_link_that_dies_during_an_upload_is_noticed(tiny, sshd, stoppable):
    relay = stoppable(Relay(sshd, bytes_a_second=2_000_000))
    equal_layers(tiny.root / "models/tiny.tflite", 200)
    tiny.target("board", **sshd.settings(port=relay.port, link_timeout_s=2, reconnect_s=0))
    process = tiny.start("deploy")
    wait_for(lambda: list(sshd.folder.glob("work/harness-store/unfinished*/*")))
    relay.silence()
    assert "silent for 2 s" in tiny.finish(process, expect=3).err


def test_two_signals_during_a_slow_clean_up_still_free_the_board(tiny, tmp_path):
    write_script(tmp_path / "bin/termux-wake-lock", "")
    write_script(tmp_path / "bin/termux-wake-unlock", f"touch {tmp_path}/begun; sleep 0.5; touch {tmp_path}/released")
    tiny.target("local", reconnect_s=0, lock_timeout_s=5)
    process = tiny.start("run", "--sustained", "60s", env={"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    wait_for(lambda: tiny.rows("samples.csv"))
    (server,) = psutil.Process(process.pid).children()
    server.send_signal(signal.SIGTERM)
    wait_for((tmp_path / "begun").exists)
    server.send_signal(signal.SIGHUP)
    wait_for(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, timeout_s=10)
    assert (tmp_path / "released").exists()
    tiny.finish(process, expect=3)
    tiny("deploy")


@pytest.mark.parametrize(
    ("script", "code"),
    [("printf 'Update now? '; read a; read b", 0), ("head -c 1 >/dev/null", 0), ("echo 'Update now?'; cat", 3)],
)
def test_a_login_script_that_reads_its_input(tiny, stoppable, tmp_path, script, code):
    login = write_script(tmp_path / "login", f'{script}\nexec sh -c "$SSH_ORIGINAL_COMMAND"')
    tiny.target("board", **stoppable(Sshd(tmp_path / "board", ForceCommand=login)).settings(link_timeout_s=2))
    said = tiny("deploy", expect=code).text
    assert re.search("Update now.* must not wait for input" if code else "board: ready", said)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("models/images/pipe.jpg", []),
        ("pipe.tflite", ["pipe.tflite"]),
        ("models/pipe.toml", []),
        ("pipe.csv", ["--labels", "pipe.csv"]),
    ],
)
def test_a_fifo_is_refused(colours, name, options):
    os.mkfifo(colours.root / name)
    assert "is a pipe or a device" in colours("evaluate", *options, expect=2).err
