"""Prepares the fits that the schedule asks for, and swaps in the models that pass."""

import copy

import numpy as np

from driftline import policies
from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful
from driftline.pipeline.components import Components, restored_policy
from driftline.pipeline.events import Fit
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.options import Options
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.normaliser import NormaliserMemory
from driftline.pipeline.training.schedule import Schedule
from driftline.pipeline.training.supervision import Supervision
from driftline.pipeline.training.versions import Version, Versions
from driftline.pipeline.window import ClassBuffer, Window, widened_answers
from driftline.policies import Moment, Occasion

_CAUSES = {
    "warm-up": "at the end of the warm-up",
    "schedule": "on schedule",
    "drift": "after a drift",
    "request": "on request",
}


class Trainer(Stateful):
    saved = (
        "window",
        "buffer",
        "memory",
        "schedule",
        "versions",
        "supervision",
        "trained_through",
        "mean_label",
        "is_obsolete",
    )

    def __init__(self, options: Options, parts: Components) -> None:
        self._options, self.policy = options, parts.policy
        model = parts.model
        blank = Rows.blank(0, Layout(), history_width=model.history_width)
        self.layout = Layout()
        self.window = Window(blank, self.policy.window_span, options.warmup_size)
        self.buffer = ClassBuffer(blank, max(options.warmup_size // 2, 1))
        self.memory = NormaliserMemory(options.normaliser_memory)
        self.supervision = Supervision(parts.detector, blank)
        self.schedule = Schedule(options, model.needs_fit)
        self.versions = Versions(model, options)
        self.trained_through = 0
        self.mean_label = np.full(1, np.nan)  # of the serving model's training rows
        self.is_obsolete = False  # drift has set the serving model aside

    @property
    def _is_balanced(self) -> bool:
        return self._options.class_balance == "buffer" and self.layout.classes > 0

    def grow(self, layout: Layout) -> None:
        self.layout = layout
        for part in (self.window, self.buffer, self.versions, self.supervision):
            part.grow(layout)
        self.mean_label = widened_answers(self.mean_label[None], layout.outputs)[0]

    def start(self, row: int, time: float) -> None:
        """The first label has come, and with it the task."""
        self.schedule.last = Moment(0.0, time)
        if self.versions.model.online:
            self.versions.start_online(self.layout, self._options.seed, row)

    def observe(self, scene: RecentRows) -> None:
        if self._is_balanced and scene.new_labels:
            self.buffer.append(scene.labelled.take(slice(-scene.new_labels, None)))
        if self._options.normaliser_memory and scene.new_rows:
            self.memory.add(scene.served.x[-scene.new_rows :])

    def due(self) -> Moment:
        is_idle = self.schedule.request is None and not self.versions.pinned
        return self.schedule.due(self.policy) if is_idle else Moment()

    def consider(self, now: Moment) -> None:
        if self.versions.pinned or (
            self.versions.model.adapts and self.policy.trusts_adaptive_models
        ):
            self.schedule.noticed = None
        if self.schedule.request is None and not self.versions.pinned:
            if self.schedule.open_drift(now, self.policy):
                self.is_obsolete = self._options.obsolete_model != "last_model"
            self.schedule.consider(now, self.policy, self._count_fresh)

    def job(self, rows: int, labels: int, now: float, detached: bool) -> FitJob:
        """The fit that was asked for, on the labels so far. Changes nothing."""
        schedule, serving, options = self.schedule, self.versions.model, self._options
        inside = np.flatnonzero(self.window.inside())
        can_share = not detached and len(inside) and inside[0] + len(inside) == self.window.count
        training = self.window.last(len(inside)) if can_share else self.window.rows.take(inside)
        arrivals = labels - self.window.count + inside + 1
        chosen = self.supervision.training_rows(training, schedule.drift_start)
        if chosen is None and self._is_balanced:
            chosen = self.buffer.held()
        if chosen is not None:
            training, arrivals = chosen, np.full(chosen.size, labels)
        seed = np.random.SeedSequence([options.seed, schedule.attempt]).generate_state(1)[0] >> 1
        reason, name = str(schedule.request), getattr(serving, "name", type(serving).__name__)
        occasion = Occasion(reason, self.layout, schedule.drift_start, rows, now, name, int(seed))
        return FitJob(
            attempt=schedule.attempt,
            options=options,
            occasion=occasion,
            policy=copy.deepcopy(self.policy),
            serving=copy.deepcopy(serving) if detached else serving,
            is_checked=self.versions.has_model and reason != "warm-up" and options.check_rows > 0,
            rows=training,
            arrivals=arrivals,
            serving_through=self.trained_through,
            weights=None if chosen is None else np.ones(chosen.size),
            normaliser_rows=self.memory.matrix(self.layout.width)
            if options.normaliser_memory
            else None,
            supervise=self.supervision.trainer(),
        )

    def install(self, result: FitResult, rows: int, labels: int) -> Fit:
        reason, versions = str(self.schedule.request), self.versions
        self.policy = result.policy or self.policy
        summary = f"A model trained {_CAUSES[reason]} was not used: {result.summary}."
        if result.model is not None and result.mean_label is not None:
            version = Version(versions.newest + 1, rows, reason, result.training_rows, result.check)
            unseen = self.window.last(min(labels - result.trained_through, self.window.reach()))
            versions.add(version, result.model, self.layout, Rows(*map(np.copy, unseen)))
            self.trained_through, self.is_obsolete = result.trained_through, False
            self.mean_label = widened_answers(result.mean_label[None], self.layout.outputs)[0]
            if result.supervision is not None:
                self.supervision.install(result.supervision)
            summary = (
                f"Version {versions.serving} took over, trained {_CAUSES[reason]} "
                f"on {result.training_rows:,} rows."
            )
        needs_model = self.is_obsolete or (versions.model.needs_fit and not versions.newest)
        self.schedule.finish(result.model is not None, needs_model)
        return Fit(
            rows - 1,
            reason,
            result.outcome,
            versions.serving,
            result.training_rows,
            result.check,
            summary,
        )

    def state(self) -> State:
        return {**super().state(), "policy": policies.registry.describe(self.policy)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.policy = restored_policy(state["policy"])

    def _count_fresh(self) -> int:
        if self._is_balanced and not self.buffer.is_full():
            return 0
        labelled = self.window.last(self.window.reach())
        if (missing := self.supervision.missing_labels(labelled)) is not None:
            return self._options.warmup_size - missing  # so the next look is at the last of them
        return int(np.count_nonzero(labelled.number >= self.schedule.drift_start))
