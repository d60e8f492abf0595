"""Debian's real ARM builds of Python, run under QEMU's user mode."""

import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.sandbox import write_script
from tests.support.servers import program

_QEMU = {"arm64": ("qemu-aarch64-static", "cortex-a72"), "armhf": ("qemu-arm-static", "cortex-a15")}
_FEATURES = {
    "arm64": "fp asimd evtstrm crc32 cpuid",
    "armhf": "half thumb fastmult vfp edsp neon vfpv3 tls vfpv4 idiva idivt vfpd32 lpae evtstrm",
}


def cpuinfo(parts, architecture="arm64"):
    version = 8 if architecture == "arm64" else 7
    return "".join(
        f"processor\t: {number}\nFeatures\t: {_FEATURES[architecture]}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: {version}\nCPU variant\t: 0x0\nCPU part\t: {part:#x}\nCPU revision\t: 3\n\n"
        for number, part in enumerate(parts)
    )


def debian_root(cache_dir, architecture, packages=(), apt_options=()):
    """Downloaded with apt state of its own, so that the machine's is untouched."""
    root = cache_dir / "-".join([architecture, *packages])
    if root.exists():
        return root
    cache_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir) as scratch:
        state = Path(scratch)
        for folder in ("lists/partial", "cache/archives/partial"):
            (state / folder).mkdir(parents=True)
        (state / "status").touch()
        apt = [
            *("apt-get", "-qq", "-y", f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures={architecture}"),
            *(f"-oDir::State::Lists={state}/lists", f"-oDir::State::status={state}/status"),
            *(f"-oDir::Cache={state}/cache", "-oDebug::NoLocking=1", "-oAPT::Sandbox::User=root", *apt_options),
        ]
        subprocess.run([*apt, "update"], check=False)  # other vendors' sources may lack this architecture
        wanted = ["python3", "libstdc++6", *packages]
        subprocess.run([*apt, "--download-only", "--no-install-recommends", "install", *wanted], check=True)
        for archive in (state / "cache/archives").glob("*.deb"):
            subprocess.run(["dpkg", "-x", archive, state / "root"], check=True)
        (state / "root").rename(root)
    return root


def board_root(folder, base, files):
    """`base` with a board's own /proc and /sys files, which QEMU shows in place of this machine's."""
    shutil.copytree(base, folder, symlinks=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def emulated_python(script, root, architecture, *, shell="/bin/sh", before=""):
    emulator, cpu = _QEMU[architecture]
    libraries = ":".join(str(path) for name in ("blas", "lapack") for path in root.glob(f"usr/lib/*/{name}"))
    python = (root / "usr/bin/python3").resolve()
    argv = [program(emulator), "-cpu", cpu, "-L", str(root), "-E", f"LD_LIBRARY_PATH={libraries}", str(python)]
    return write_script(script, f'{before}\nexec {shlex.join(argv)} "$@"', shell)
