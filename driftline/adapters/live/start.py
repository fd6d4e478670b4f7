"""Opens the loop of a server or worker: new, warm-started or from a snapshot."""

from collections.abc import Iterable, Mapping
from typing import Any

from driftline.adapters.settings.text import flag
from driftline.core.errors import SettingError
from driftline.pipeline.options import Options
from driftline.pipeline.stealthy import Stealthy, load

# What was learned does not depend on these, so an existing state can take new values.
ADJUSTABLE = ("max_pending", "max_early_labels", "keep_versions", "check_rows", "verbose")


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
        unnamed = ["id_field"] if loop.options.target else ["id_field", "target"]
        loop = adjusted(loop, given, [*ADJUSTABLE, *unnamed])
        check_settings(loop, given, warm_start)
    if not loop.options.target:
        raise SettingError("--target is required")
    if loop.options.target == loop.options.id_field:
        raise SettingError("--target and --id-field must differ")
    return loop


def adjusted(
    loop: Stealthy, given: Mapping[str, Any], names: Iterable[str] = ADJUSTABLE
) -> Stealthy:
    """A copy that has the given values of these options, or the loop itself if it has them."""
    before = loop.options
    changes = {
        name: given[name]
        for name in names
        if name in given and given[name] != getattr(before, name)
    }
    if not changes:
        return loop
    try:
        loop.options = Options(**before.settings() | changes)
        return live_loop(loop.to_bytes())
    finally:
        loop.options = before


def check_settings(
    loop: Stealthy, given: Mapping[str, Any], source: str = "the stored state"
) -> None:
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
