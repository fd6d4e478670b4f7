"""Converts stored rows when the options give a column another kind."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.core.rows import Rows
from driftline.inputs.convert import finish
from driftline.inputs.schema import Schema
from driftline.inputs.values import BadValue, as_number, as_seconds


class Recoder:
    """`schema` has the old columns in their order, each with the kind that the options say."""

    def __init__(self, old: Schema, options: Options) -> None:
        self._old, self.schema = old, Schema(options)
        new, self._kinds = self.schema, _kinds(old)
        # A former id or target stays out of the features, unless it is asked for.
        new.ignored |= {n: why for n, why in old.ignored.items() if n not in new.declared}
        new.empty = {name: True for name in old.empty if name not in new.ignored}
        for name, kind in self._kinds.items():
            if name not in new.ignored:
                new.add(name, kind)
            if name in new.coded and name in old.coded:
                new.keep_categories(name, old)
        self._notes = [
            f"No row has had a column {name!r} yet."
            for name in new.declared
            if name not in old.declared and not old.has_seen(name)
        ]
        times = [name for name, kind in new.declared.items() if kind == "time"]
        if times and old.time and not new.time:
            new.add(times[0], "time")
            self._notes.append(f"Kept rows have their time from {old.time!r}.")
        new.commit()
        kinds = _kinds(new)
        self.changed = [name for name, kind in self._kinds.items() if kinds.get(name) != kind]
        if old.time and old.timezone != new.timezone and old.time not in self.changed:
            self.changed.append(old.time)
        self._lost: dict[str, set[int]] = {}  # by column, the rows in which it is now missing
        self._readable: set[str] = set()

    def __call__(self, rows: Rows) -> Rows:
        new = self.schema
        x, time = np.full((rows.size, len(new.names)), np.nan), rows.time.copy()
        for name in self._kinds:
            if name in new.numeric:
                x[:, new.numeric[name]] = self._converted(name, rows, as_number)
            elif name in new.coded:
                x[:, new.coded[name][0]] = self._converted(name, rows, partial(new.code, name))
            elif name == new.time:
                time = self._converted(name, rows, as_seconds).copy()
        new.commit()
        finish(new, x, time)
        return rows._replace(x=x, time=time)

    def remarks(self) -> list[str]:
        """What a user should know once the rows are converted. A column wiped out is refused."""
        for name in self._lost.keys() - self._readable:
            kind = self.schema.declared[name]
            raise SettingError(f"{name!r} cannot be {kind}: none of its kept values would fit")
        return self._notes + [
            f"{name!r} is now missing in {len(rows):,} kept rows, whose values are not of its kind."
            for name, rows in self._lost.items()
        ]

    def _converted(self, name: str, rows: Rows, convert: Callable[[Any], float]) -> np.ndarray:
        old = self._old
        place = old.coded[name][0] if name in old.coded else old.numeric.get(name)
        if place is not None and place >= rows.x.shape[1]:  # no row with it has been served yet
            return np.full(rows.size, np.nan)
        cells = rows.time if place is None else rows.x[:, place]
        if name not in self.changed or (place is None and name == self.schema.time):
            return cells
        distinct, places = np.unique(cells, return_inverse=True)
        converted = np.full(len(distinct), np.nan)
        spellings = old.categories[old.coded[name][0]] if name in old.coded else None
        for index, cell in enumerate(distinct[~np.isnan(distinct)].tolist()):
            with contextlib.suppress(BadValue):
                converted[index] = convert(spellings[int(cell)] if spellings else cell)
        lost = rows.number[np.isnan(converted[places]) & ~np.isnan(cells)]
        if len(lost):
            self._lost.setdefault(name, set()).update(lost.tolist())
        if not np.isnan(converted).all():
            self._readable.add(name)
        return converted[places]


def _kinds(schema: Schema) -> dict[str, str]:
    """The input columns in their order. The time stands where its clock columns do."""
    kinds: dict[str, str] = {}
    for name in schema.names:
        if name in schema.numeric or name in schema.coded:
            kinds[name] = "numeric" if name in schema.numeric else "categorical"
        else:
            kinds[str(schema.time)] = "time"
    return kinds
