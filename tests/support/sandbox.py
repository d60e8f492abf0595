"""An SSH server with a file system and an unprivileged user of its own. It needs root, and changes nothing outside."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.servers import Sshd, program

USER, UID = "u0_a312", 10312
PASSWORD = "correct horse's $battery"
PREFIX, HOME = "/data/data/com.termux/files/usr", "/data/data/com.termux/files/home"


def inside(root, path):
    return root / str(path).lstrip("/")


def write_script(path, body, shell="/bin/sh"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{shell}\n{body}\n")
    path.chmod(0o755)
    return path


def sandboxed_server(folder, *, kind=Sshd, shell="/usr/bin/dash", mounts=(), home_mb=None, **options):
    """It has Termux's home, and no /tmp or /bin. `mounts` are folders that it sees at their own paths."""
    root = folder / "root"
    mounts = [*mounts, sys.prefix, sys.base_prefix, folder / "server"]
    shared = ["/usr", "/dev", "/proc", *sorted({str(each) for each in mounts if not str(each).startswith("/usr")})]
    for path in (*shared, "/etc", "/run/sshd", HOME, f"{HOME}/.ssh", f"{PREFIX}/bin"):
        inside(root, path).mkdir(parents=True, exist_ok=True)
    for name in ("lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    hashed = subprocess.run(["openssl", "passwd", "-6", PASSWORD], capture_output=True, text=True, check=True).stdout
    accounts = [("root", 0, "/"), ("sshd", 100, "/run/sshd"), (USER, UID, HOME)]
    (root / "etc/passwd").write_text("".join(f"{name}:x:{uid}:{uid}::{home}:{shell}\n" for name, uid, home in accounts))
    (root / "etc/group").write_text("".join(f"{name}:x:{uid}:\n" for name, uid, _ in accounts))
    (root / "etc/shadow").write_text(f"{USER}:{hashed.strip()}:19000:0:99999:7:::\n")
    (root / "etc/shells").write_text(shell + "\n")
    for path in (HOME, f"{HOME}/.ssh", PREFIX, f"{PREFIX}/bin"):
        os.chown(inside(root, path), UID, UID)
    steps = [shlex.join(["mount", "--rbind", path, str(inside(root, path))]) for path in shared]
    if home_mb:
        steps.append(
            shlex.join(["mount", "-t", "tmpfs", f"-osize={home_mb}m,uid={UID}", "home", str(inside(root, HOME))])
        )
    script = " && ".join([*steps, f'exec {program("chroot")} {shlex.quote(str(root))} "$@"'])
    wrapper = ["unshare", "--mount", "sh", "-c", script, "sh"]
    server = kind(folder / "server", wrapper, **{"SetEnv": None, "PasswordAuthentication": "yes"} | options)
    inside(root, f"{HOME}/.ssh/authorized_keys").write_text(server.authorized_keys.read_text())
    server.root = root
    server.home = Path(f"/proc/{server.process.pid}/root{HOME}") if home_mb else inside(root, HOME)
    server.user_settings = lambda **changes: server.settings(**{"user": USER, "workdir": None} | changes)
    return server
