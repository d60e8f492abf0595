"""Whether the conditions around a timed block spoil it. How slow its samples were plays no part."""

from __future__ import annotations

from harness.agent.protocol import Reading

UNDERVOLTAGE_BIT = 0x1
THROTTLE_BITS = 0xE  # clock capped, throttled, soft temperature limit
HISTORY_SHIFT = 16

_SUSPEND_LIMIT_S = 0.1
# Both must be passed: a shared VM loses a few percent, or a scheduler slice, all the time.
_LOST_SHARE_LIMIT = 0.2
_LOST_LIMIT_S = 0.03
PROBE_RATIO_LIMIT = 1.15
_CLOCK_LIMIT_RATIO = 0.9


def power_trouble(before: Reading, after: Reading) -> str:
    """History bits count only when they appear during the block."""
    first, last = before["throttle_flags"] or 0, after["throttle_flags"] or 0
    flags = first | last | (last & ~first) >> HISTORY_SHIFT
    if flags & UNDERVOLTAGE_BIT or before["undervoltage"] or after["undervoltage"]:
        return "undervoltage"
    return "throttled" if flags & THROTTLE_BITS else ""


def was_capped(top_clock_mhz: float | None, now: Reading) -> bool:
    """Android throttles by lowering cpufreq's limit."""
    limit_mhz = now["clock_limit_mhz"]
    return bool(top_clock_mhz and limit_mhz and limit_mhz < top_clock_mhz * _CLOCK_LIMIT_RATIO)


def was_suspended(before: Reading, after: Reading) -> bool:
    return after["asleep_s"] - before["asleep_s"] > _SUSPEND_LIMIT_S


def was_busy(wall_s: float, lost_s: float) -> bool:
    return lost_s > max(_LOST_LIMIT_S, wall_s * _LOST_SHARE_LIMIT)
