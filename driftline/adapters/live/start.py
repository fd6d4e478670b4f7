"""Opens the loop of a server or worker: new, warm-started or from a snapshot."""

from collections.abc import Mapping
from typing import Any

from driftline.adapters.settings.text import flag
from driftline.core.errors import SettingError
from driftline.pipeline.options import ADJUSTABLE
from driftline.pipeline.stealthy import Stealthy, load


def live_loop(snapshot: bytes) -> Stealthy:
    return Stealthy.from_bytes(snapshot, background_fits=True)


def new_loop(
    options: Mapping[str, Any], given: Mapping[str, Any], warm_start: str | None
) -> Stealthy:
    """`given` has those of the options that the user chose. A warm start brings all the rest."""
    if warm_start is None:
        loop = Stealthy(**options, background_fits=True)
    else:
        loop = load(warm_start, background_fits=True)
        # A backtest may have had no ids, and no name for its labels.
        loop.options.id_field = given.get("id_field", loop.options.id_field)
        loop.options.target = loop.options.target or given.get("target")
        loop.adjust(**adjustments(loop, given, warm_start))
    if not loop.options.target:
        raise SettingError("--target is required")
    if loop.options.target == loop.options.id_field:
        raise SettingError("--target and --id-field must differ")
    return loop


def adjustments(
    loop: Stealthy, given: Mapping[str, Any], source: str = "the stored state"
) -> dict[str, Any]:
    """The given options that differ from the loop's. Refuses any that it cannot change."""
    check_settings(loop, {name: given[name] for name in given if name not in ADJUSTABLE}, source)
    return {
        name: given[name]
        for name in ADJUSTABLE
        if name in given and given[name] != getattr(loop.options, name)
    }


def check_settings(loop: Stealthy, given: Mapping[str, Any], source: str) -> None:
    """Refuse a setting that a restored loop would otherwise ignore."""
    for name, value in given.items():
        stored = getattr(loop.options, name)
        if not _agrees(name, value, stored, loop):
            raise SettingError(
                f"{flag(name)} is {value!r}, but {source} was made with {stored!r}; "
                "leave the option out, or begin a new state"
            )


def _agrees(name: str, value: Any, stored: Any, loop: Stealthy) -> bool:
    # A backtest stores what it inferred, which is more than its user gave.
    if name == "task":
        return value in ("auto", stored, loop.status().task)
    if name == "columns":
        return value.items() <= stored.items()
    return value == stored or (name == "positive" and str(value) == str(stored))
