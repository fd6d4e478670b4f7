"""The serving model and the last few before it."""

import copy
from collections.abc import Callable

import msgspec
import numpy as np

from driftline import models
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.core.state import like, require
from driftline.features.histories import loaded_plan
from driftline.models import Model
from driftline.pipeline.events import Check
from driftline.pipeline.row_store import widened_answers
from driftline.pipeline.training.model_inputs import ModelInputs, grown
from driftline.state import parts, schema


class Version(msgspec.Struct):
    version: int
    row: int  # the first that it served
    reason: str  # why it was trained
    training_rows: int = 0
    check: Check | None = None
    serving: bool = False
    pinned: bool = False


class Versions:
    """Version 0 is whatever answers before the first fit: an online model, or the mean label."""

    def __init__(self, model: Model, options: Options) -> None:
        self.model, self._layout = model, Layout()
        self.inputs = ModelInputs(self._layout, self._layout)  # of the serving model
        self._most = options.keep_versions
        self._kept: dict[int, tuple[Version, Model]] = {}
        self.serving = self.newest = 0
        self.since = 0  # the row at which the serving version took over
        self.pinned = False
        self.is_obsolete = False  # a drift has set the serving model aside
        self.used = np.zeros(0, bool)  # the serving model's columns, as of its takeover
        self.trained_through = 0  # labels that had come with the newest version's last row
        self.mean_label = np.full(1, np.nan)  # of that version's training rows

    @property
    def has_model(self) -> bool:
        return bool(self._kept)

    @property
    def has_fit(self) -> bool:
        return any(version.training_rows for version, _ in self._kept.values())

    def listed(self) -> list[Version]:
        return [
            msgspec.structs.replace(version, serving=True, pinned=self.pinned)
            if number == self.serving
            else version
            for number, (version, _) in self._kept.items()
        ]

    def start_online(self, seed: int, row: int) -> None:
        self.model = self.model.fresh().start(self._layout, seed)
        self._kept[0] = Version(0, row, "start"), self.model

    def grow(self, layout: Layout) -> None:
        self._layout = layout
        if self.has_model:
            self.model.grow(grown(self.model.layout, layout))
        self.inputs = ModelInputs(self.model.layout if self.has_model else layout, layout)
        self.used = np.append(self.used, np.ones(layout.width - len(self.used), bool))
        self.mean_label = widened_answers(self.mean_label[None], layout.outputs)[0]

    def add(
        self, version: Version, model: Model, unseen: Rows, previous: Model | None = None
    ) -> None:
        self._take_over(version, model, unseen, version.row, previous)
        self.newest = version.version
        while len(self._kept) > self._most:
            del self._kept[min(self._kept)]

    def note_training(self, trained_through: int, mean_label: np.ndarray) -> None:
        self.trained_through = trained_through
        self.mean_label = widened_answers(mean_label[None], self._layout.outputs)[0]

    def roll_back(self, number: int | None, no_rows: Rows, row: int) -> None:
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
            self._take_over(version, copy.deepcopy(model), no_rows, row)
        self.is_obsolete = False

    def set_pinned(self, pinned: bool) -> None:
        self.pinned = pinned

    def set_obsolete(self, is_obsolete: bool) -> None:
        self.is_obsolete = is_obsolete

    def put_back(self, version: Version, model: Model, no_rows: Rows, previous: Model) -> None:
        """Keep a rebuilt model under the number that it had."""
        self._kept = dict(sorted((self._kept | {version.version: (version, model)}).items()))
        if version.version == self.serving:
            self._take_over(version, model, no_rows, self.since, previous)

    def save(self, describe: Callable[[Model], schema.Model]) -> schema.Versions:
        return {
            "kept": [
                {
                    "version": version.version,
                    "row": version.row,
                    "reason": version.reason,
                    "training_rows": version.training_rows,
                    "check": msgspec.to_builtins(version.check),
                    "model": describe(model),
                }
                for version, model in self._kept.values()
            ],
            "serving": self.serving,
            "newest": self.newest,
            "serving_since": self.since,
            "pinned": self.pinned,
            "obsolete": self.is_obsolete,
            "trained_through": self.trained_through,
            "mean_label": self.mean_label,
            "used_columns": self.used,
        }

    def load(self, saved: schema.Versions, can_serve: bool) -> list[tuple[Version, Model | None]]:
        """Returns the versions to rebuild, each with a model that has its fitted trees, or None."""
        self.serving, self.newest = saved["serving"], saved["newest"]
        self.since, self.pinned = saved["serving_since"], saved["pinned"]
        self.is_obsolete, self.trained_through = saved["obsolete"], saved["trained_through"]
        self.mean_label = like(self.mean_label, saved["mean_label"], "the mean label")
        self.used = like(self.used, saved["used_columns"], "the mask of used columns")
        outdated = []
        for entry in saved["kept"]:
            version = msgspec.convert(entry, Version)
            is_serving = version.version == self.serving
            model = restored_model(entry["model"]) if can_serve or not is_serving else None
            if model is None:
                outdated.append((version, model_from_trees(entry["model"])))
                continue
            self._kept[version.version] = version, model
            if is_serving:
                own = grown(model.layout, self._layout)
                is_alike = (own.shape, own.plan) == (model.layout.shape, model.layout.plan)
                require(is_alike, "the model does not fit")
                self.model, model.layout, self.inputs = model, own, ModelInputs(own, self._layout)
        numbers = [entry["version"] for entry in saved["kept"]]
        require(self.serving in numbers or not numbers, "the serving model is missing")
        return outdated

    def drop_all(self, layout: Layout) -> None:
        """No kept model fits the new settings. Their numbers are not used again."""
        self._kept, self._layout, self.model = {}, layout, self.model.fresh()
        self.inputs = ModelInputs(layout, layout)
        self.used, self.serving = np.ones(layout.width, bool), 0

    def _take_over(
        self, version: Version, model: Model, unseen: Rows, row: int, previous: Model | None = None
    ) -> None:
        own = grown(model.layout, self._layout)
        if (model.layout.shape, model.layout.plan) != (own.shape, own.plan):
            model.grow(own)
        model.layout, self.inputs = own, ModelInputs(own, self._layout)
        if model is not previous:
            model.succeed(previous or self.model, self.inputs(unseen))
        self._kept[version.version] = version, model
        self.model, self.serving, self.since = model, version.version, row
        self.used, self.is_obsolete = self.inputs.used_columns(model), False


def saved_model(model: Model, in_memory: bool = False) -> schema.Model:
    """`in_memory` hands over the model itself, which then need not be one that can be saved."""
    return {
        "columns": list(model.layout.names),
        "kinds": list(model.layout.kinds),
        "classes": model.layout.classes,
        "plan": model.layout.plan.save(),
        "seed": model.seed,
        "trees": None if in_memory else model.fitted_trees(),
        "part": model if in_memory else parts.described(model),
    }


def restored_model(saved: schema.Model) -> Model | None:
    """The model as it was saved, or None if it is of another revision."""
    if isinstance(saved["part"], Model):
        return saved["part"]
    model = _started(saved)
    return model if parts.restore(model, saved["part"]) else None


def model_from_trees(saved: schema.Model) -> Model | None:
    return None if saved["trees"] is None else _started(saved)


def _started(saved: schema.Model) -> Model:
    layout = Layout(tuple(saved["columns"]), tuple(saved["kinds"]), saved["classes"])
    layout = layout._replace(plan=loaded_plan(saved["plan"], layout))
    model = parts.created(models.registry, saved["part"]).start(layout, saved["seed"])
    if saved["trees"] is not None:
        model.set_fitted_trees(saved["trees"])
    return model
