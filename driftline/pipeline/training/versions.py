"""The serving model and the last few before it."""

import copy

import msgspec
import numpy as np

from driftline.core.errors import SettingError
from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful, require
from driftline.models import Model
from driftline.pipeline.components import model_state, restored_model
from driftline.pipeline.events import Check
from driftline.pipeline.options import Options


class Version(msgspec.Struct):
    version: int
    row: int  # the first that it served
    reason: str  # why it was trained
    training_rows: int = 0
    check: Check | None = None
    serving: bool = False
    pinned: bool = False


class Versions(Stateful):
    """Version 0 is whatever answers before the first fit: an online model, or the mean label."""

    saved = ("serving", "newest", "since", "pinned", "used")
    resizable = ("used",)

    def __init__(self, model: Model, options: Options) -> None:
        self.model = model
        self._options = options
        self._kept: dict[int, tuple[Version, Model]] = {}
        self.serving = self.newest = 0
        self.since = 0  # the row at which the serving version took over
        self.pinned = False
        self.used = np.zeros(0, bool)  # the serving model's columns, as of its takeover

    @property
    def has_model(self) -> bool:
        return bool(self._kept)

    def listed(self) -> list[Version]:
        return [
            msgspec.structs.replace(version, serving=True, pinned=self.pinned)
            if number == self.serving
            else version
            for number, (version, _) in self._kept.items()
        ]

    def start_online(self, layout: Layout, seed: int, row: int) -> None:
        self.model = self.model.fresh().start(layout, seed)
        self._kept[0] = Version(0, row, "start"), self.model

    def grow(self, layout: Layout) -> None:
        if self.has_model:
            self.model.grow(layout)
        self.used = np.append(self.used, np.ones(layout.width - len(self.used), bool))

    def add(self, version: Version, model: Model, layout: Layout, unseen: Rows) -> None:
        self._take_over(version, model, layout, unseen, version.row)
        self.newest = version.version
        while len(self._kept) > self._options.keep_versions:
            del self._kept[min(self._kept)]

    def roll_back(self, number: int | None, layout: Layout, none: Rows, row: int) -> None:
        """Serve a kept version again; by default the one before the serving one."""
        if number is None:
            number = max((kept for kept in self._kept if kept < self.serving), default=None)
            if number is None:
                raise SettingError("there is no earlier model version to go back to")
        if number not in self._kept:
            kept = ", ".join(map(str, self._kept)) or "none"
            raise SettingError(f"there is no model version {number}; kept: {kept}")
        if number != self.serving:
            version, model = self._kept[number]
            self._take_over(version, copy.deepcopy(model), layout, none, row)

    def state(self) -> State:
        kept = [[msgspec.to_builtins(v), model_state(model)] for v, model in self._kept.values()]
        return {**super().state(), "kept": kept}

    def restore(self, state: State) -> None:
        super().restore(state)
        for described, model in state["kept"]:
            version = msgspec.convert(described, Version)
            self._kept[version.version] = version, restored_model(model)
        if self._kept:
            require(self.serving in self._kept, "the serving model is missing")
            self.model = self._kept[self.serving][1]

    def _take_over(
        self, version: Version, model: Model, layout: Layout, unseen: Rows, row: int
    ) -> None:
        if model.layout.shape != layout.shape:
            model.grow(layout)
        model.layout = layout
        model.succeed(self.model, unseen)
        self._kept[version.version] = version, model
        self.model, self.serving, self.since = model, version.version, row
        self.used = np.asarray(model.used_columns(), bool)
