"""Several detectors on the same rows, joined by or, and, or a fuzzy vote, as in heimdall."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import numpy as np

from driftline.core.component import Registry
from driftline.core.errors import SettingError
from driftline.core.rows import NUMERIC, Layout
from driftline.core.settings import Count
from driftline.core.state import State, require
from driftline.detectors.arrays import mean_of_known
from driftline.detectors.base import DRIFT, WARNING, Alarm, Detector, Times
from driftline.detectors.multivariate.columns import chosen_columns

_NEVER = -(1 << 62)
# A member's last alarm and its onset, how many it has raised, and its vote that is still open.
_VOTE = np.dtype([(name, np.int64) for name in ("fired_at", "onset", "count", "voted_at")])


class Multi(Detector):
    """A member is a name, a detector, or a dict of `name` and settings; give a list or a dict.

    A one-feature member watches the column named by `target_feat` in its dict, else the row mean.
    """

    name, watches = "multi", "features"
    saved = ("seen", "votes")
    registry: ClassVar[Registry[Detector]]  # set by the package, whose table lists this class

    drifter_list: Any = ("ks", "mmd")
    combination: Literal["or", "and", "fuzzy"] = "or"
    fuzzy_window: Count = 10  # rows for which a member's alarm counts

    def reset(self) -> None:
        super().reset()
        self.drifter_list = _specifications(self.drifter_list)
        self.members = {label: _member(spec) for label, spec in self.drifter_list.items()}
        self.seen = 0
        self.votes = np.array([(_NEVER, 0, 0, _NEVER)] * len(self.members), _VOTE)

    @property
    def detections(self) -> dict[str, int]:
        """How often each member has fired."""
        return dict(zip(self.members, self.votes["count"].tolist(), strict=True))

    @property
    def last_drifts(self) -> dict[str, bool]:
        """Which members fired on the last row."""
        fired = self.votes["fired_at"] == self.seen - 1
        return dict(zip(self.members, fired.tolist(), strict=True))

    def grow(self, layout: Layout) -> None:
        super().grow(layout)
        for member in self.members.values():
            member.grow(layout)

    def scan(self, values: np.ndarray, times: Times, signals: np.ndarray) -> list[Alarm]:
        rows = self.as_matrix(values)
        # Every choice of columns is checked before any member takes a row.
        choices = [self._columns(spec) for spec in self.drifter_list.values()]
        fired: dict[int, list[tuple[int, Alarm]]] = {}
        for index, (member, columns) in enumerate(zip(self.members.values(), choices, strict=True)):
            takes_rows = member.watches == "features"
            given = rows if takes_rows else mean_of_known(rows[:, columns], axis=1)
            signals[member.update_many(given, times) > 0] = WARNING
            for alarm in member.alarms:
                if not takes_rows and len(columns) == 1:
                    alarm = alarm._replace(columns=(int(columns[0]),))
                fired.setdefault(alarm.position, []).append((index, alarm))
        # Votes only fade between alarms, so only a row with an alarm can decide.
        alarms = [agreed for row in sorted(fired) if (agreed := self._vote(row, fired[row]))]
        signals[[alarm.position for alarm in alarms]] = DRIFT
        self.seen += len(rows)
        return alarms

    def _columns(self, spec: dict[str, Any]) -> np.ndarray:
        if spec.get("target_feat") is None:
            return np.flatnonzero(np.array(self.layout.kinds) == NUMERIC)
        return chosen_columns(self.layout, spec["target_feat"])

    def _vote(self, position: int, fired: list[tuple[int, Alarm]]) -> Alarm | None:
        now = self.seen + position
        for index, alarm in fired:
            self.votes[index] = now, now - alarm.age, self.votes["count"][index] + 1, now
        weights = np.maximum(1 - (now - self.votes["voted_at"]) / self.fuzzy_window, 0)
        agreed = {"or": True, "and": weights.all(), "fuzzy": weights.sum() > len(weights) / 2}
        if not agreed[self.combination]:
            return None
        self.votes["voted_at"] = _NEVER
        columns = dict.fromkeys(column for _, alarm in fired for column in alarm.columns)
        onset = int(self.votes["onset"][weights > 0].min())
        return Alarm(position, now - onset, columns=tuple(columns))

    def readings(self) -> dict[str, float]:
        return {f"fired_{label}": float(fired) for label, fired in self.last_drifts.items()}

    def state(self) -> State:
        members = {label: member.state() for label, member in self.members.items()}
        return {**super().state(), "members": members}

    def restore(self, state: State) -> None:
        super().restore(state)
        require(state.get("members", {}).keys() == self.members.keys(), "multi has other members")
        for label, member in self.members.items():
            member.restore(state["members"][label])


def _specifications(given: Any) -> dict[str, dict[str, Any]]:
    """The members by label, as plain settings that can be saved."""
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise SettingError("drifter_list must be a list or a dict of at least one detector")
    if isinstance(given, Mapping):
        return {str(label): _specification(member) for label, member in given.items()}
    specs: dict[str, dict[str, Any]] = {}
    for place, spec in enumerate(map(_specification, given), 1):
        specs[f"{spec['name']}_{place}" if spec["name"] in specs else spec["name"]] = spec
    return specs


def _specification(member: Any) -> dict[str, Any]:
    if isinstance(member, Detector):
        return {"name": Multi.registry.name_of(member), **member.settings()}
    spec = dict(member) if isinstance(member, Mapping) else {"name": member}
    if not isinstance(spec.get("name"), str):
        raise SettingError(f"{member!r} in drifter_list is not a detector, and names none")
    return spec


def _member(spec: dict[str, Any]) -> Detector:
    kind = Multi.registry.lookup(spec["name"])
    if kind.watches == "errors":
        raise SettingError(f"{spec['name']} watches errors, so it cannot be a member of multi")
    own = ("name",) if kind.watches == "features" else ("name", "target_feat")
    return kind.from_settings({key: value for key, value in spec.items() if key not in own})
