"""Facts about the device. Serial numbers and host names are never read into them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import struct
import sys
from collections import Counter
from typing import Any

from harness.agent.server.cpus import Core
from harness.agent.system import command_output, read_mb, read_text

_SOC_PROPERTIES = (
    "ro.soc.model",
    "ro.chipname",
    "ro.hardware.chipname",
    "ro.mediatek.platform",
    "ro.board.platform",
    "ro.product.board",
)
# One that each version added.
_GLIBCXX_SYMBOLS = {
    30: "_ZSt21__glibcxx_assert_failPKciS0_S0_",
    26: "_ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1Ev",
}


def is_android() -> bool:
    return hasattr(sys, "getandroidapilevel") or all(map(shutil.which, ("getprop", "pkg")))


def describe_device(cores: list[Core], core: int | None, root: str = "") -> dict[str, Any]:
    android = is_android()
    properties = _android_properties() if android else {}
    cpuinfo = read_text(root + "/proc/cpuinfo") or ""
    chosen = next((each for each in cores if each["number"] == core), None)
    model, soc = _android_identity(properties) if android else _linux_identity(root)
    hardware_line = _field(cpuinfo, r"Hardware\s*:")
    # Every Raspberry Pi claims to be a BCM2835.
    soc = soc or (hardware_line if hardware_line != "BCM2835" else None)
    emulated = _is_emulated(cpuinfo, properties, model)
    core_type = chosen["name"] if chosen else None
    hardware = model or _field(cpuinfo, r"Model\s*:") or core_type or os.uname().machine
    return {
        "hardware": hardware + (" (emulated)" if emulated else ""),
        "soc": soc,
        "cores": dict(Counter(each["name"] for each in cores if each["name"])),
        "core": core,
        "core_type": core_type,
        "core_max_mhz": chosen["max_khz"] // 1000 if chosen and chosen["max_khz"] else None,
        "fp16": chosen["fp16"] if chosen else None,
        "dot_product": chosen["dot_product"] if chosen else None,
        "governor": read_text(f"{root}/sys/devices/system/cpu/cpu{core}/cpufreq/scaling_governor"),
        "memory_mb": round(read_mb(root + "/proc/meminfo", "MemTotal") or 0) or None,
        "os": _android_name(properties) if android else _os_name(root),
        "kernel": os.uname().release,
        "firmware": properties.get("ro.build.id") or _field(command_output("vcgencmd", "version") or "", "version"),
        "android": android,
        "emulated": emulated,
        "virtual": " hypervisor" in cpuinfo,
        "architecture": _architecture(),
        "pointer_bits": struct.calcsize("P") * 8,
        "glibc": None if android else _glibc_version(),
        "glibcxx": None if android or not _glibc_version() else _glibcxx_level(),
        "python": ".".join(map(str, sys.version_info[:3])),
    }


def _field(text: str, label_pattern: str) -> str | None:
    match = re.search(rf"^{label_pattern}[ \t]*(.+)$", text, re.MULTILINE)
    return match[1].strip().strip('"') if match else None


def _android_properties() -> dict[str, str]:
    return dict(re.findall(r"^\[(.+?)\]: \[(.+)\]$", command_output("getprop") or "", re.MULTILINE))


def _android_identity(properties: dict[str, str]) -> tuple[str | None, str | None]:
    names = (properties.get(key) for key in ("ro.product.manufacturer", "ro.product.model"))
    soc = next((properties[key] for key in _SOC_PROPERTIES if key in properties), None)
    return " ".join(filter(None, names)) or None, soc


def _android_name(properties: dict[str, str]) -> str:
    return f"Android {properties.get('ro.build.version.release', '')}".strip()


def _linux_identity(root: str) -> tuple[str | None, str | None]:
    compatible = (read_text(root + "/proc/device-tree/compatible") or "").split()
    return read_text(root + "/proc/device-tree/model"), compatible[-1] if compatible else None


def _os_name(root: str) -> str:
    return _field(read_text(root + "/etc/os-release") or "", "PRETTY_NAME=") or os.uname().sysname


def _architecture() -> str:
    """Of the programs, not the kernel: a 32-bit Raspberry Pi OS often runs on a 64-bit kernel."""
    machine = os.uname().machine
    if struct.calcsize("P") == 8:
        return "aarch64" if machine == "arm64" else machine
    if machine.startswith(("armv5", "armv6")):
        return "armv6l"
    return "armv7l" if machine.startswith(("arm", "aarch64")) else "i686"


def _glibc_version() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ") or None
    except (AttributeError, OSError, ValueError):
        return None


def _glibcxx_level() -> int | None:
    """N of GLIBCXX_3.4.N: the highest that libstdc++ has of those that the runtimes ask for, or else 0."""
    try:
        import ctypes

        library = ctypes.CDLL("libstdc++.so.6")
    except ImportError:
        return None
    except OSError:
        return 0
    return next((level for level, symbol in _GLIBCXX_SYMBOLS.items() if hasattr(library, symbol)), 0)


def _is_emulated(cpuinfo: str, properties: dict[str, str], model: str | None) -> bool:
    # QEMU's user mode disguises /proc/self/exe, but not the same link of a thread.
    with contextlib.suppress(OSError):
        if os.path.basename(os.readlink(f"/proc/self/task/{os.getpid()}/exe")).startswith("qemu"):
            return True
    return (
        "1" in (properties.get("ro.kernel.qemu"), properties.get("ro.boot.qemu"))
        or "dummy-virt" in (model or "")
        or (_architecture().startswith("a") and "vendor_id" in cpuinfo)
    )
