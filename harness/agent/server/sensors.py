"""Temperature, clock and power flags, read between timed blocks."""

from __future__ import annotations

import glob
import re
import shutil
import time

from harness.agent.protocol import Reading
from harness.agent.system import command_output, read_int, read_text


class Sensors:
    def __init__(self, core: int | None, root: str = "") -> None:
        self._cpufreq = f"{root}/sys/devices/system/cpu/cpu{core}/cpufreq"
        self._thermal_zone = _find_folder(root + "/sys/class/thermal/thermal_zone*", "type", "cpu|soc|x86_pkg")
        self._voltage_alarm = _find_folder(root + "/sys/class/hwmon/hwmon*", "name", "rpi_volt")
        self._cpu_folder = f"{root}/sys/devices/system/cpu"
        has_vcgencmd = bool(shutil.which("vcgencmd"))
        self.has_firmware_flags = has_vcgencmd and _firmware_flags() is not None
        self.firmware_is_denied = has_vcgencmd and not self.has_firmware_flags

    def top_clock_mhz(self) -> float | None:
        """The limit that cpufreq has when the core is cool. None where a PC's turbo is off, which hides that."""
        no_turbo, boost = (
            read_int(f"{self._cpu_folder}/{name}") for name in ("intel_pstate/no_turbo", "cpufreq/boost")
        )
        steps_khz = re.findall(r"\d+", read_text(f"{self._cpufreq}/scaling_available_frequencies") or "")
        if steps_khz:  # they leave out a boost, which the limit need not reach
            return max(map(int, steps_khz)) / 1000
        return None if no_turbo == 1 or boost == 0 else self._cpufreq_mhz("cpuinfo_max_freq")

    def read(self) -> Reading:
        alarm = read_int(self._voltage_alarm + "/in0_lcrit_alarm") if self._voltage_alarm else None
        return Reading(
            temperature_c=self._temperature_c(),
            clock_mhz=_firmware_clock_mhz() if self.has_firmware_flags else self._cpufreq_mhz("scaling_cur_freq"),
            clock_limit_mhz=self._cpufreq_mhz("scaling_max_freq"),
            throttle_flags=_firmware_flags() if self.has_firmware_flags else None,
            undervoltage=None if alarm is None else bool(alarm),
            asleep_s=time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)) - time.monotonic(),
        )

    def _cpufreq_mhz(self, name: str) -> float | None:
        khz = read_int(f"{self._cpufreq}/{name}")
        return khz / 1000 if khz else None

    def _temperature_c(self) -> float | None:
        value = read_int(self._thermal_zone + "/temp") if self._thermal_zone else None
        if not value:
            return None
        # Vendors report degrees, tenths or thousandths.
        return value / (1000 if abs(value) > 1500 else 10 if abs(value) > 150 else 1)


def _find_folder(pattern: str, name_file: str, name_pattern: str) -> str | None:
    for folder in sorted(glob.glob(pattern)):
        name = (read_text(f"{folder}/{name_file}") or "").lower()
        # Qualcomm's zone named just "soc" is the battery's state of charge.
        if name != "soc" and re.search(name_pattern, name):
            return folder
    return None


def _firmware_flags() -> int | None:
    match = re.search(r"throttled=(0x[0-9a-fA-F]+)", command_output("vcgencmd", "get_throttled") or "")
    return int(match[1], 16) if match else None


def _firmware_clock_mhz() -> float | None:
    """cpufreq does not show the firmware's throttling."""
    match = re.search(r"frequency\(\d+\)=(\d+)", command_output("vcgencmd", "measure_clock", "arm") or "")
    return int(match[1]) / 1e6 if match else None
