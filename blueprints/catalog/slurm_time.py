"""Slurm's time limits, which it counts in whole minutes."""

import re

UNLIMITED = 0
"""What Slurm takes a limit of zero to mean, too."""
FORMS = "MINUTES, MM:SS, HH:MM:SS, DAYS-HH, DAYS-HH:MM or DAYS-HH:MM:SS"
_LIMIT = r"(?:(\d{1,20})-)?(\d{1,20}(?::\d{1,20}){0,2})"


def minutes(limit: str) -> int | None:
    """The minutes that a limit stands for, rounded up, or None where Slurm would refuse it."""
    if limit.lower() in ("-1", "infinite", "unlimited"):
        return UNLIMITED
    match = re.fullmatch(_LIMIT, f"{limit}0" if limit.endswith("-") else limit, re.ASCII)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return int(match[1] or 0) * 1440 - (-seconds // 60)


def time_limit(count: int) -> str:
    """A number of minutes, written as Slurm prints it."""
    if count == UNLIMITED:
        return "UNLIMITED"
    days, clock = count // 1440, f"{count % 1440 // 60:02}:{count % 60:02}:00"
    return f"{days}-{clock}" if days else clock
