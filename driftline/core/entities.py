"""Which histories are kept: for whom, of what, and over how long."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct, json

from driftline.core.errors import SettingError
from driftline.core.limits import MAX_NAMED_ENTITIES

HALF_LIVES = 4  # per entity, shortest first


class Entity(Struct, frozen=True):
    """Columns whose values say who a row is about. With no columns, it is the whole stream."""

    name: str
    columns: tuple[int, ...]
    half_lives: tuple[float, ...]  # in seconds, or in rows without a time column
    gap: float = 0.0  # the usual one between a key's rows, in the same unit
    numbers: tuple[int, ...] = ()  # columns that are compared with the key's own past
    cycles: tuple[str, ...] = ()  # of the calendar, over which the key's labels are followed
    prior_labels: float = 1.0  # labels' worth of belief that a key is like the rest


class Usual(Struct, frozen=True):
    """What is assumed of a key until its own labels say otherwise."""

    label: float = 0.0  # for classes, the share of `Plan.positive`
    # A key's labels miss its level by about spread * (abs(level) + floor) ** power.
    spread: float = 1.0
    floor: float = 1.0
    power: float = 0.0


class Plan(Struct, frozen=True):
    """For numbers, the first entity gives each row the level that the others measure from."""

    entities: tuple[Entity, ...] = ()  # none until histories are kept
    names: tuple[str, ...] = ()  # of the features
    classes: int = 0  # as of the plan; 0 for numbers
    positive: int = 0  # of two classes, the one whose share is followed
    is_timed: bool = False
    label_delay: float = 0.0  # the usual one, in the unit of the half-lives
    usual: Usual = Usual()
    has_words: bool = False

    def save(self) -> dict[str, Any]:
        saved: dict[str, Any] = json.decode(json.encode(self))
        return saved


def named_keys(option: str | list[str], columns: Collection[str] = ()) -> list[tuple[str, ...]]:
    """The columns of each entity that the option names. A known column may have a + in its name."""
    if isinstance(option, str) and option.lower() in ("auto", "none"):
        return []
    keys = []
    for entry in option.split(",") if isinstance(option, str) else option:
        names = [entry] if entry in columns else [name.strip() for name in entry.split("+")]
        if not all(names):
            raise SettingError(
                f"entities: {option!r} has an empty name; write it like customer_id,store+item"
            )
        keys.append(tuple(dict.fromkeys(names)))
    if len(keys) > MAX_NAMED_ENTITIES:
        raise SettingError(f"entities: more than the limit of {MAX_NAMED_ENTITIES}")
    return list({frozenset(key): key for key in keys}.values())


def is_searched(option: str | list[str]) -> bool:
    return isinstance(option, str) and option.lower() == "auto"


def holds_a_class(feature: str, plan: Plan) -> bool:
    return plan.classes > 2 and feature.endswith((".label.last", ".label.top"))
