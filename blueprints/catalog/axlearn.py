"""The names of the Fuji configs that AXLearn ships, in axlearn/experiments/text/gpt/fuji.py."""

from functools import cache

FUJI_MODULE = "text.gpt.c4_trainer"

_SIZES_BY_VERSION = {
    "v1": ("7B", "70B"),
    "v2": ("7B", "70B"),
    "v3": ("1B", "3B", "7B", "70B", "405B"),
    "v3-tiktoken": ("1B", "3B", "8B", "70B", "405B"),
}
_FITS_ONE_HOST = ("1B", "3B", "7B", "8B")


@cache
def fuji_configs() -> tuple[str, ...]:
    """Every `fuji-SIZE-VERSION[-flash][-fp8][-single-host]` that exists, oldest version first."""
    names = []
    for version, sizes in _SIZES_BY_VERSION.items():
        for size in sizes:
            names += [
                f"fuji-{size}-{version}{flash}{fp8}{hosts}"
                for flash in ("", "-flash")
                for fp8 in ("", "-fp8")
                for hosts in (("", "-single-host") if size in _FITS_ONE_HOST else ("",))
            ]
        names += [f"fuji-test-{version}", f"fuji-test-{version}-flash"]
        names.append(f"fuji-golden-run-test-{version}")
    return tuple(names)


def fuji_config_fault(name: str) -> tuple[str, str] | None:
    """Why AXLearn ships no Fuji config called `name`, and the nearest name that it does ship.

    None for a name that exists, and for one of another model family.
    """
    if not name.lower().startswith("fuji") or name in fuji_configs():
        return None
    parts = name.lower().replace("_", "-").split("-")
    nearest = min(fuji_configs(), key=lambda known: _distance(parts, known))
    if not any(part[:1] == "v" and part[1:].isdigit() for part in parts):
        return "Fuji config names have had a version suffix since April 2024", nearest
    return "AXLearn ships no Fuji config of that name", nearest


def _distance(parts: list[str], known: str) -> tuple[bool, int]:
    """Keeping the model's size matters most; then the fewer parts change, the better."""
    known_parts = known.lower().split("-")
    return known_parts[1] not in parts, len(set(parts).symmetric_difference(known_parts))
