"""The loop: serve, join labels, watch for drift, retrain. It has no clock and no threads.

A run of steps is cut only where the stream itself says so: at fixed counts of rows and labels,
and where a column or class appears. So outputs do not depend on how callers cut their batches.
"""

import math
from collections.abc import Callable

import numpy as np

from driftline.core.rows import Layout, Rows
from driftline.core.state import State, Stateful, require
from driftline.inputs.convert import NO_ROWS, Batch
from driftline.inputs.schema import Schema
from driftline.inputs.targets import Targets
from driftline.pipeline import steps as step
from driftline.pipeline.components import Components
from driftline.pipeline.decision import Decision
from driftline.pipeline.eventlog import EventLog
from driftline.pipeline.events import Drift, LabelRequest, Notice
from driftline.pipeline.monitoring.diagnostics import Diagnostics
from driftline.pipeline.monitoring.monitor import Monitor
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.monitoring.timeline import Timeline
from driftline.pipeline.options import Options
from driftline.pipeline.steps import Answers, Steps
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.trainer import Trainer
from driftline.pipeline.window import HISTORY, Pending, widened_answers
from driftline.policies import Moment

ROWS_PER_CHECKPOINT = 1_024  # so that the loop also acts while no labels come
_NO_ANSWERS = Answers.blank(0, 1)


class Loop(Stateful):
    saved = (
        "tally",
        "sums",
        "pending",
        "trainer",
        "monitor",
        "decision",
        "timeline",
        "diagnostics",
        "log",
    )

    def __init__(
        self, options: Options, parts: Components, ids_of: Callable[[list[int]], list[str | int]]
    ) -> None:
        self.options, self._ids_of = options, ids_of
        self.background_fits = False
        self.schema = Schema(options)
        self.targets = Targets(options, parts.model.tasks)
        self.layout = Layout()
        self.pending = Pending(parts.model.blank_rows())
        self.trainer = Trainer(options, parts)
        self.monitor = Monitor(parts.detector, options)
        self.decision = Decision(options)
        self.timeline = Timeline()
        self.diagnostics = Diagnostics(options, self.schema)
        self.log = EventLog(options)
        # With no alarms to act on and no threshold to tune, stopping often would only cost time.
        is_calm = not parts.detector.watchers() and options.metric == "accuracy"
        self._react_every = ROWS_PER_CHECKPOINT if is_calm else options.react_every
        self.tally = np.array([0, 0, 0, np.nan, np.nan, -np.inf])
        self.sums = np.zeros(1)  # of the labels, in the shape of an answer
        self.rows = self.labels = 0
        self._new_rows = self._new_labels = 0  # not yet observed
        self._held: tuple[list[int], list[float]] = [], []
        self._is_started = False
        self._grow(0)

    @property
    def waiting(self) -> int:
        return self.rows - self.labels - self.pending.expired

    @property
    def now(self) -> Moment:
        return Moment(float(self.labels), float(self.tally[step.LABEL_TIME]))

    def submit(self, batch: Batch, subjects: list[int], labels: list[float]) -> Answers:
        """Like `run`, but labels that nothing can come of yet wait to share the next run's cost."""
        held_subjects, held_labels = self._held
        held_subjects += subjects
        held_labels += labels
        if not len(batch.x) and self._can_wait(labels):
            return _NO_ANSWERS
        return self._run_held(batch)

    def catch_up(self) -> None:
        """Learn the labels that `submit` has held back."""
        if self._held[0]:
            self._run_held(NO_ROWS)

    def run(self, batch: Batch, steps: Steps) -> Answers:
        self.catch_up()
        served = Answers.blank(len(batch.x), self.layout.outputs)
        position, arrays = 0, batch[:3]
        while position < len(steps.label):
            position, why = self._run_segment(arrays, steps, position, served)
            if why == step.CHECKPOINT:
                self._checkpoint()
            elif why == step.NEW_COLUMN:
                self._add_columns(int(batch.widths[steps.subject[position]]))
            elif why == step.NEW_CLASS:
                self._add_class(steps.label[position])
                served = served._replace(answer=widened_answers(served.answer, self.layout.outputs))
        return served

    def peek(self, batch: Batch) -> Answers:
        """What would be served, with nothing stored or changed."""
        self.catch_up()
        size, model = len(batch.x), self.trainer.versions.model
        rows = Rows.blank(size, self.layout, model.member_count, model.history_width)
        rows.x[:] = batch.x[:, : self.layout.width]
        if size and self.trainer.versions.has_model:
            rows.answer[:] = model.predict(rows.x)
        served = Answers.blank(size, self.layout.outputs)
        taken = (rows.number, rows.y, rows.number)
        step.settle(rows, rows, 0, self.tally.copy(), taken, self._serving, served)
        return served

    def observe(self) -> None:
        """Show what is new to the detectors. Their alarms are acted on at a checkpoint."""
        self.catch_up()
        if not (self._new_rows or self._new_labels):
            return
        trainer = self.trainer
        scene = RecentRows(
            self.layout,
            self.pending.last(HISTORY + self._new_rows),
            self._new_rows,
            trainer.window.last(HISTORY + self._new_labels),
            self._new_labels,
            trainer.versions.since,
            trainer.versions.used,
        )
        self._new_rows = self._new_labels = 0
        findings = self.monitor.observe(scene)
        for event in findings.events:
            self.log.add(event)
            if isinstance(event, Drift) and (
                wanted := trainer.supervision.wanted_labels(event, scene)
            ):
                self.log.add(LabelRequest(event.row, self._ids_of(wanted)))
        if findings.retrain_from is not None:
            trainer.schedule.notice_drift(findings.retrain_from)
        trainer.observe(scene)
        self.timeline.observe(scene)
        if self.diagnostics.size:
            self.diagnostics.observe(scene, findings, self.targets.classes)

    def notify(self, summary: str) -> None:
        self.observe()
        self.log.add(Notice(self.rows - 1, summary))

    def fit_job(self) -> FitJob | None:
        if self.trainer.schedule.request is None:
            return None
        self.observe()
        now = float(self.tally[step.LAST_TIME])
        return self.trainer.job(self.rows, self.labels, now, detached=self.background_fits)

    def install(self, result: FitResult) -> None:
        """A result for a request that has been withdrawn or answered is ignored."""
        schedule = self.trainer.schedule
        if schedule.request is None or result.attempt != schedule.attempt:
            return
        self.observe()
        fit = self.trainer.install(result, self.rows, self.labels)
        self.log.add(fit)
        if fit.outcome == "swapped" and fit.reason != "schedule":
            self.monitor.restart_errors(self.rows)
        self._plan()

    def resume(self) -> None:
        """After a change of plan: fit now unless that is the caller's job, and plan on."""
        if not self.background_fits and (job := self.fit_job()):
            self.install(job.run())
        else:
            self._plan()

    def state(self) -> State:
        self.observe()
        return {
            **super().state(),
            "schema": self.schema.state(),
            "targets": self.targets.state(),
            "width": self.layout.width,
        }

    def restore(self, state: State) -> None:
        self.schema.restore(state["schema"])
        self.targets.restore(state["targets"])
        self._grow(state["width"])
        super().restore(state)
        self.rows, self.labels = int(self.tally[step.ROWS]), int(self.tally[step.LABELS])
        self._is_started = self.labels > 0
        versions = self.trainer.versions
        require(0 <= self.labels <= self.rows, "the counts disagree")
        require(self.pending.count <= self.rows, "the counts disagree")
        require(self.targets.task != "regress" or not self.targets.spellings, "the task is mixed")
        require(len(versions.used) == self.layout.width, "the model has other columns")
        if versions.has_model:
            require(versions.model.layout.shape == self.layout.shape, "the model does not fit")
            versions.model.layout = self.layout
        self._plan()

    def _can_wait(self, labels: list[float]) -> bool:
        _, stop_labels, stop_time, is_started = self._stop
        codes = self.targets.codes
        return (
            is_started
            and self.labels + len(self._held[0]) < stop_labels
            and stop_time == math.inf
            and (not len(codes) or all(codes[int(ticket)] >= 0 for ticket in labels))
        )

    def _run_held(self, batch: Batch) -> Answers:
        (subjects, labels), self._held = self._held, ([], [])
        return self.run(batch, Steps(np.array(subjects, np.int64), np.array(labels)))

    def _run_segment(
        self, batch: step.BatchArrays, steps: Steps, start: int, served: Answers
    ) -> tuple[int, int]:
        pending, window, left = self.pending, self.trainer.window, len(steps.label) - start
        pending.reserve(min(left, ROWS_PER_CHECKPOINT), self._new_rows)
        window.reserve(min(left, self._react_every), self._new_labels)
        codes = self.targets.codes
        position, why, *taken = step.admit(
            pending.rows, pending.count, self.tally, batch, steps, start, codes, self._stop
        )
        slots, labels, places = taken
        versions = self.trainer.versions
        if len(slots) and versions.has_model:
            versions.model.run(pending.rows, slots, labels)
        rows, labelled = step.settle(
            pending.rows,
            window.rows,
            window.count,
            self.tally,
            (slots, labels, places),
            self._serving,
            served,
        )
        pending.count += rows
        window.count += labelled
        self.rows += rows
        self.labels += labelled
        self._new_rows += rows
        self._new_labels += labelled
        return position, why

    def _checkpoint(self) -> None:
        self.observe()
        if self.waiting > self.options.max_pending:
            if not self.pending.expired:
                self.notify(
                    f"More than {self.options.max_pending:,} rows wait for a label, so the oldest "
                    "are dropped. Raise max_pending if their labels will still come."
                )
            self.pending.expire(self.waiting - self.options.max_pending)
        if self._is_started:
            self.decision.tune(self.trainer.window, self.labels)
            now, due = self.now, self._due
            is_due = now.labels >= due.labels or now.time >= due.time
            if is_due or self.trainer.schedule.noticed is not None:
                self.trainer.consider(now)
                return self.resume()
        self._plan_segments()

    def _plan(self) -> None:
        self._due = self.trainer.due() if self._is_started else Moment()
        self._plan_segments()

    def _plan_segments(self) -> None:
        """Settle who answers until the next checkpoint, and where that is."""
        trainer, every, due = self.trainer, self._react_every, self._due
        self._stop = (
            float((self.rows // ROWS_PER_CHECKPOINT + 1) * ROWS_PER_CHECKPOINT),
            float(min((self.labels // every + 1) * every, max(due.labels, self.labels + 1))),
            due.time,
            self._is_started,
        )
        source, stand_in = step.MODEL, trainer.mean_label
        if trainer.is_obsolete or not trainer.versions.has_model:
            if self.options.obsolete_model == "null":
                source, stand_in = step.STAND_IN, stand_in * np.nan
            else:
                source = step.RUNNING_MEAN if math.isnan(stand_in[0]) else step.STAND_IN
        version, classes = trainer.versions.serving, self.layout.classes
        self._serving = (source, version, classes, self.sums, stand_in, self.decision.preference)

    def _add_columns(self, width: int) -> None:
        if self.rows >= self.options.warmup_size:
            names = ", ".join(map(repr, self.schema.names[self.layout.width : width]))
            self.notify(f"New column: {names}.")
        self.observe()
        self._grow(width)

    def _add_class(self, label: float) -> None:
        self.observe()
        if self.targets.task == "classify":
            self.targets.learn_class(int(label))
        self._grow(self.layout.width)
        if not self._is_started:
            self._is_started = True
            self.trainer.start(self.rows, float(self.pending.rows.time[0]))
            self._plan()

    def _grow(self, width: int) -> None:
        classes, before = self.targets.classes, self.layout
        self.layout = layout = self.schema.layout(width, classes)
        for part in (self.pending, self.trainer, self.timeline):
            part.grow(layout)
        if layout.width != before.width:
            self.monitor.grow(layout)
        if layout.classes != before.classes:
            self.sums = np.append(self.sums, np.zeros(layout.outputs - len(self.sums)))
            self.decision.grow(layout.outputs, self.targets.positive(classes))
        self._plan()
