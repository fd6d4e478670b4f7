"""The model, detector and policy that a user's options name."""

from collections.abc import Collection
from itertools import chain
from typing import Any, NamedTuple

from driftline import detectors, models, policies
from driftline.core.budget import parse_bytes
from driftline.core.component import Component, Registry
from driftline.core.entities import named_keys
from driftline.core.errors import SettingError
from driftline.core.libraries import require_library
from driftline.core.limits import MAX_WINDOW
from driftline.core.options import Options
from driftline.detectors import Detector
from driftline.features.calendar import zone
from driftline.models import Model
from driftline.policies import Policy

REGISTRIES: dict[str, Registry[Any]] = {
    "model": models.registry,
    "detector": detectors.registry,
    "policy": policies.registry,
}
_BASES: dict[str, type[Component]] = {"model": Model, "detector": Detector, "policy": Policy}
# Options that are short for a setting of the part.
_SHORTHANDS = {"model": (), "detector": ("false_alarm_every",), "policy": ("period", "window")}


class Components(NamedTuple):
    model: Model
    detector: Detector
    policy: Policy


def assemble(options: Options) -> Components:
    return _checked(options, Components(*(chosen(role, options) for role in REGISTRIES)))


def reassemble(
    parts: Components, old: Options, options: Options, changed: Collection[str], has_time: bool
) -> Components:
    """New parts in place of those that the changed options concern; the others as they are."""
    kept: dict[str, Any] = parts._asdict()
    for role, part in kept.items():
        if role in changed:
            kept[role] = chosen(role, options)
        elif (before := _settings(role, old)) != (after := _settings(role, options)):
            # A part that was given as an object has settings that the options do not show.
            own = {name: value for name, value in part.settings().items() if name not in before}
            kept[role] = _made(role, type(part), own | after)
    return _checked(options, Components(**kept), has_time)


def chosen(role: str, options: Options) -> Any:
    choice, settings, base = getattr(options, role), _settings(role, options), _BASES[role]
    kind = REGISTRIES[role].lookup(choice) if isinstance(choice, str) else choice
    if library := getattr(kind, "library", ""):
        require_library(library)
    if isinstance(choice, str):
        return _made(role, kind, settings)
    if role == "model" and not isinstance(choice, Model):
        from driftline.models.estimators import wrap

        choice = wrap(choice)
    if not isinstance(choice, base):
        raise SettingError(f"the {role} must be a name or a {base.__name__}: {choice!r}")
    if settings:
        raise SettingError(f"the {role} is an object, so set {', '.join(settings)} on it")
    return choice.fresh() if role == "model" else choice


def _settings(role: str, options: Options) -> dict[str, Any]:
    short = {name: getattr(options, name) for name in _SHORTHANDS[role]}
    given = {name: value for name, value in short.items() if value is not None}
    return given | getattr(options, f"{role}_settings")


def _made(role: str, kind: type[Component], settings: dict[str, Any]) -> Component:
    try:
        return kind.from_settings(settings)
    except SettingError as error:
        raise SettingError(f"{role} {getattr(kind, 'name', kind.__name__)}: {error}") from None


def _checked(options: Options, parts: Components, has_time: bool = False) -> Components:
    model, _, policy = parts
    if options.task != "auto" and options.task not in model.tasks:
        raise SettingError(f"this model cannot {options.task}; it can only {model.tasks[0]}")
    has_time |= options.time is not None or "time" in options.columns.values()
    for name, span in (("period", policy.period_span), ("window", policy.window_span)):
        if span and span.timed and not has_time:
            raise SettingError(f"{name} is a duration, so name the column that holds the time")
    if not policy.window_span.timed and policy.window_span.amount > MAX_WINDOW:
        raise SettingError(f"window is above the limit of {MAX_WINDOW:,} rows")
    if options.task == "regress" and options.class_balance == "buffer":
        raise SettingError("class_balance needs classes, but task is regress")
    parse_bytes(options.memory)
    zone(options.timezone)
    unused = {options.target, options.id_field, options.time}
    unused |= {name for name, kind in options.columns.items() if kind in ("ignore", "time")}
    for column in unused.intersection(chain(*named_keys(options.entities))):
        raise SettingError(
            f"{column!r} cannot be an entity: it is the target, the id, the time or ignored"
        )
    if options.threshold is not None and options.metric != "accuracy":
        raise SettingError("give either a threshold or a metric to tune it for, not both")
    return parts
