"""The engine: serve, join labels, watch for drift, retrain. Every interface runs on `process`.

It has no clock and no threads. A run of steps is cut only where the stream itself says so: at
fixed counts of rows and labels, and where a column or class appears. So outputs do not depend on
how callers cut their batches.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import Struct

from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.inputs.calls import SKIP, Call, Converter
from driftline.inputs.convert import NO_ROWS, Batch
from driftline.inputs.recode import Recoder
from driftline.pipeline import steps as step
from driftline.pipeline.components import Components
from driftline.pipeline.decision import Decision
from driftline.pipeline.eventlog import EventLog
from driftline.pipeline.events import Drift, LabelRequest, Notice
from driftline.pipeline.guard import Guard
from driftline.pipeline.join import IdIndex, Joined, ServedRows
from driftline.pipeline.memory import Memory
from driftline.pipeline.monitoring.diagnostics import Diagnostics
from driftline.pipeline.monitoring.monitor import Monitor
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.monitoring.timeline import Timeline
from driftline.pipeline.output import Answers, Predictions, ServedFeatures
from driftline.pipeline.row_store import HISTORY
from driftline.pipeline.steps import Steps
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.trainer import Progress, Trainer
from driftline.pipeline.window import Window
from driftline.policies import Moment

# Chosen by hand.
ROWS_PER_CHECKPOINT = 1_024  # so that the engine also acts while no labels come
LARGE_CALL = 512  # steps, beside which running the detectors at the end costs little
_NO_ANSWERS = Answers.blank(0, 1)


class _Run(Struct, gc=False):
    batch: Batch
    steps: Steps
    answers: Answers  # per row of the batch; widened when a class appears
    is_replay: bool = False  # `answers` are given
    position: int = 0  # of the next step
    histories: list[ServedFeatures] | None = None  # if they are to be given with the answers


class Engine:
    """Call it inside its `guard`."""

    def __init__(
        self, options: Options, parts: Components, guard: Guard, background_fits: bool
    ) -> None:
        self.options, self.guard, self.background_fits = options, guard, background_fits
        model = parts.model
        self.converter = Converter(options, model.tasks)
        self.layout = Layout()
        self.served = ServedRows(
            Rows.blank(0, self.layout, model.member_count, model.history_width)
        )
        labelled = Rows.blank(0, self.layout, 0, model.history_width)
        self.window = Window(labelled, parts.policy.window_span, options.warmup_size)
        self.memory = Memory(options, self.window, model.long_memory)
        self.ids = IdIndex(options, self.memory.most_ids + ROWS_PER_CHECKPOINT)
        self.trainer = Trainer(options, parts, self.window, self.memory)
        self.monitor = Monitor(parts.detector, options)
        self.decision = Decision(options)
        self.timeline = Timeline()
        self.diagnostics = Diagnostics(options)
        self.log = EventLog(options)
        # With no alarms to act on and no threshold to tune, stopping often would only cost time.
        is_idle = not parts.detector.watchers() and options.metric == "accuracy"
        self._react_every = ROWS_PER_CHECKPOINT if is_idle else options.react_every
        self.counters = step.new_counters()
        self.label_sums = np.zeros(1)  # in the shape of an answer
        self.rows = self.labels = self.expired_rows = 0
        self._new_rows = self._new_labels = 0  # not yet observed
        # Labels that nothing can come of yet wait here, to share the cost of the next run.
        self.held: tuple[list[int], list[float]] = [], []
        self._is_started = False
        self.stored_format: int | None = None  # of the state that it was loaded from
        self.reviews = True  # off while calls are replayed whose answers were not recorded
        self.was_rebuilt = False  # in part, on being loaded; the last event says so
        self.grow(0)

    @property
    def parts(self) -> Components:
        return Components(self.trainer.versions.model, self.monitor.detector, self.trainer.policy)

    @property
    def waiting(self) -> int:
        return self.rows - self.labels - self.expired_rows

    @property
    def max_pending(self) -> int:
        return self.memory.max_pending(self.rows - self.labels)

    @property
    def progress(self) -> Progress:
        times = self.counters["last_time"].item(), self.counters["label_time"].item()
        return Progress(self.rows, self.labels, *times)

    def process(
        self, call: Call, steps: Steps | None = None, recorded: Answers | None = None
    ) -> Predictions:
        """Answer a call's rows and learn its labels. If it is cut short, it is whole up to a row.

        A backtest orders the `steps` itself, with labels that go by row number. A replay gives
        the answers that were `recorded` for the batch.
        """
        first, size = self.rows, len(call.keys)
        served = recorded or (Answers.blank(size, self.layout.outputs) if size else _NO_ANSWERS)
        histories: Any = [] if self.options.with_histories else None
        if steps is not None:
            run = _Run(call.batch, steps, served, histories=histories)
            try:
                self._catch_up()
                self._run(run)
            finally:
                self.ids.name(call, run.answers, first, self.rows - first)
            return Predictions(range(first, self.rows), run.answers, self._classes, [], histories)
        joined = self.ids.join(call, first)
        self.held[0].extend(joined.subjects)
        self.held[1].extend(joined.labels)
        if size or not self._can_hold(joined.labels):
            served = self._run_held(call.batch, served, recorded is not None, joined, histories)
        if ids := joined.keys:
            self.ids.remember(joined, served, first)
        given = call.ids
        if len(ids) < size:
            kept = [place for place, key in enumerate(call.keys) if key is not SKIP]
            served, given = served.take(kept), given and [given[place] for place in kept]
            histories = histories and [part.among(kept) for part in histories]
        if given is not None:
            ids = [key if type(key) is int else given[place] for place, key in enumerate(ids)]
        if len(joined.subjects) >= LARGE_CALL:
            self.observe()
        return Predictions(ids, served, self._classes, call.rejected, histories)

    def peek(self, batch: Batch, in_sequence: bool = True) -> Predictions:
        """What `process` would answer, with nothing stored. See `Model.peek`."""
        self._catch_up()
        size, versions = len(batch.x), self.trainer.versions
        rows = self.served.blank(size)
        rows.x[:] = batch.x[:, : self.layout.width]
        if batch.words.shape[1] and self.layout.word_width:
            rows.words[:] = batch.words
        times = np.append(self.progress.time, batch.time)  # a row without one has the last row's
        known = np.arange(1, size + 1) * ~np.isnan(batch.time)
        rows.time[:] = times[np.maximum.accumulate(known) if in_sequence else known]
        places = np.arange(size)
        rows.number[:] = self.rows + places * in_sequence
        if size:
            self.memory.histories.peek(rows, in_sequence)
        if size and versions.has_model:
            versions.model.peek(versions.inputs(rows), in_sequence)
        served, taken = Answers.blank(size, self.layout.outputs), (places, rows.y, places)
        step.record(rows, rows, 0, self.counters.copy(), taken, self._serving, served, False)
        features = [ServedFeatures(places, self.layout.plan, self._classes, rows.entity_features)]
        histories = features if self.options.with_histories else None
        return Predictions([None] * size, served, self._classes, [], histories)

    def observe(self) -> None:
        """Show what is new to the detectors. Their alarms are acted on at a checkpoint."""
        self._catch_up()
        if not (self._new_rows or self._new_labels):
            return
        trainer = self.trainer
        recent = RecentRows(
            self.layout,
            self.served.last(HISTORY + self._new_rows),
            self._new_rows,
            self.window.last(HISTORY + self._new_labels),
            self._new_labels,
            trainer.versions.since,
            trainer.versions.used,
        )
        self._new_rows = self._new_labels = 0
        findings = self.monitor.observe(recent)
        for event in findings.events:
            self.log.add(event)
            if isinstance(event, Drift) and (
                wanted := trainer.supervision.wanted_labels(event, recent)
            ):
                self.log.add(LabelRequest(event.row, self.ids.ids_of(wanted)))
        trainer.observe(recent, findings.retrain_from)
        self.timeline.observe(recent)
        self.memory.observe(self.labels)
        if self.diagnostics.size:
            self.diagnostics.observe(recent, findings)

    def notify(self, summary: str) -> None:
        self.observe()
        self.log.add(Notice(self.rows - 1, summary))

    def fit_job(self) -> FitJob | None:
        if self.trainer.wanted_fit is None:
            return None
        self.observe()
        return self.trainer.job(self.progress, detached=self.background_fits)

    def install(self, result: FitResult) -> None:
        self.observe()
        fit = self.trainer.install(result, self.progress)
        self.log.add(fit)
        if fit.outcome == "swapped" and fit.reason != "schedule":
            self.monitor.restart_errors(self.rows)
        self.plan()

    def request_fit(self) -> None:
        self._catch_up()
        self.trainer.request_fit(self.progress.moment)
        self._fit_if_wanted()

    def roll_back(self, version: int | None) -> None:
        self.observe()
        versions, before = self.trainer.versions, self.trainer.versions.serving
        self.trainer.roll_back(version, self.rows)
        if versions.serving != before:
            self.monitor.restart_errors(self.rows)
            self.notify(f"Went from version {before} to version {versions.serving}.")
        self.plan()

    def pin(self, version: int | None) -> None:
        self.roll_back(self.trainer.versions.serving if version is None else version)
        self.trainer.set_pinned(True)
        self.notify(f"Pinned version {self.trainer.versions.serving}.")
        self.plan()

    def unpin(self) -> None:
        if self.trainer.versions.pinned:
            self.observe()
            self.trainer.set_pinned(False)
            self.notify("Unpinned the model.")
            self.plan()

    def review(self) -> list[str]:
        """Look for entities if that is due, and say what changed. Not while pinned."""
        versions = self.trainer.versions
        if versions.pinned or not self.reviews or self.labels < self.memory.next_review:
            return []
        plan, remarks = self.memory.review(self.labels, self.served.last(HISTORY), versions.model)
        if plan != self.layout.plan:
            refilled = self.memory.follow(plan, self.labels, self.served.all())
            self._rewrite_rows(refilled, self.layout._replace(plan=plan))
            self.trainer.follow(refilled)
            self.grow(self.layout.width, plan=plan)
        return remarks

    def grow(self, width: int, **changes: Any) -> None:
        """Make room for this many of the converter's columns, and for its classes."""
        targets, before = self.converter.targets, self.layout
        kept: dict[str, Any] = {"plan": before.plan, "word_width": before.word_width} | changes
        kept["positive"] = targets.positive(targets.classes) or 0
        self.layout = layout = self.converter.schema.layout(width, targets.classes)._replace(**kept)
        for part in (self.served, self.window, self.trainer, self.timeline):
            part.grow(layout)
        self.served.make_room_for_scores(self.trainer.versions.model.score_width(layout))
        self.memory.grow(layout, self.served.rows)
        if layout.width != before.width:
            self.monitor.grow(layout)
        if layout.classes != before.classes:
            more = np.zeros(layout.outputs - len(self.label_sums))
            self.label_sums = np.append(self.label_sums, more)
            self.decision.grow(layout.outputs, targets.positive(targets.classes))
        self.plan()

    def recode(self, recoder: Recoder) -> None:
        """Take on the recoder's columns. If a kind has changed, the parts must be new ones."""
        self.converter.use(recoder.schema)
        if not recoder.changed:
            return self.grow(self.layout.width)
        kept: dict[str, Any] = {
            "word_width": self.layout.word_width,
            "positive": self.layout.positive,
        }
        self.layout = layout = recoder.schema.layout(None, self._classes)._replace(**kept)

        def recoded(rows: Rows) -> Rows:
            return recoder(rows)._replace(entity_features=rows.entity_features[:, :0].copy())

        self._rewrite_rows(recoded, layout)
        self.memory.recode(recoded, layout, self.served.rows)
        self.trainer.recode(recoded, layout)
        self.timeline = self.timeline.recoded(layout)
        self.monitor.detector.reset()
        self.monitor = Monitor(self.monitor.detector, self.options)
        self.monitor.grow(layout)

    def count_from(self, counters: dict[str, float], expired_rows: int) -> None:
        for name, value in counters.items():
            self.counters[name] = value
        self.rows, self.labels = int(counters["rows"]), int(counters["labels"])
        self.expired_rows = expired_rows

    def plan(self) -> None:
        """Settle when a fit is due, where the next checkpoint is, and who answers until then."""
        self._is_started |= self.labels > 0
        self._due = self.trainer.due() if self._is_started else Moment()
        self._plan_segments()

    @property
    def _classes(self) -> list[object]:
        return self.converter.targets.classes

    def _rewrite_rows(self, change: Callable[[Rows], Rows], layout: Layout) -> None:
        for store in (self.served, self.window):
            store.rewrite(change, layout)
        self.served.forget_scores()
        self.served.make_room_for_scores(self.trainer.versions.model.score_width(layout))

    def _can_hold(self, labels: list[float]) -> bool:
        _, stop_labels, stop_time, is_started = self._stop
        targets = self.converter.targets
        codes, are_all_learned = targets.codes, len(targets.classes) == len(targets.codes)
        return (
            is_started
            and self.labels + len(self.held[0]) < stop_labels
            and stop_time == math.inf
            and (are_all_learned or all(codes[int(index)] >= 0 for index in labels))
        )

    def _catch_up(self) -> None:
        if self.held[0]:
            self._run_held(NO_ROWS, _NO_ANSWERS, False, None)

    def _run_held(
        self,
        batch: Batch,
        answers: Answers,
        is_replay: bool,
        joined: Joined | None,
        histories: list[ServedFeatures] | None = None,
    ) -> Answers:
        """Take the held steps, of which those that were `joined` just now are the last."""
        first, (subjects, labels), self.held = self.rows, self.held, ([], [])
        run = _Run(batch, Steps(np.array(subjects, np.int64), np.array(labels)), answers, is_replay)
        run.histories = histories
        try:
            self._run(run)
        except BaseException:
            # Labels of earlier calls are held again. So is the last row's, which may be one.
            earlier = len(labels) - len(joined.labels if joined else ())
            stop = max(run.position, earlier)
            if stop < len(labels) and not math.isnan(labels[stop]):
                stop += subjects[stop] == self.rows - 1
            self.held = subjects[run.position : stop], labels[run.position : stop]
            if joined:
                self.ids.remember(self.ids.take_back(joined, stop - earlier), run.answers, first)
            raise
        return run.answers

    def _run(self, run: _Run) -> None:
        steps = run.steps
        try:
            if not self.background_fits and self.trainer.schedule.request:  # it was interrupted
                self._fit_if_wanted()
            if run.batch.words.shape[1] > self.layout.word_width:
                self.grow(self.layout.width, word_width=run.batch.words.shape[1])
            while run.position < len(steps.label):
                self.guard.deliver()
                why = self._run_segment(run)
                if why == step.CHECKPOINT:
                    self._checkpoint()
                elif why == step.NEW_COLUMN:
                    self._add_columns(int(run.batch.widths[steps.subject[run.position]]))
                elif why == step.NEW_CLASS:
                    self._add_class(steps.label[run.position])
        except BaseException:
            self.served.release()
            self.converter.schema.truncate(self.layout.width)
            self.plan()
            raise

    def _run_segment(self, run: _Run) -> int:
        """Take steps until the engine must act, and say why it must."""
        served, window, steps, start = self.served, self.window, run.steps, run.position
        left, codes = len(steps.label) - start, self.converter.targets.codes
        served.reserve(min(left, ROWS_PER_CHECKPOINT), self._new_rows)
        window.reserve(min(left, self._react_every), self._new_labels)
        run.answers = run.answers.widened(len(self.label_sums))
        batch = run.batch.x, run.batch.time, run.batch.widths, run.batch.words
        stop, why, taken = step.match(
            served.rows, served.count, self.counters, batch, steps, start, codes, self._stop
        )
        versions, (slots, labels, places) = self.trainer.versions, taken
        if len(slots) and self.layout.plan.entities:
            self.memory.histories.run(served.rows, slots, labels)
        if run.histories is not None and (asked := np.isnan(labels)).any():
            features = served.rows.entity_features[slots[asked]]
            run.histories.append(
                ServedFeatures(places[asked], self.layout.plan, self._classes, features)
            )
        if len(slots) and versions.has_model:
            versions.inputs.run(versions.model, served.rows, slots, labels)
        into = window.rows, window.count, self.counters
        rows, labelled = step.record(
            served.rows, *into, taken, self._serving, run.answers, run.is_replay
        )
        served.commit(rows)
        window.commit(labelled)
        self.rows += rows
        self.labels += labelled
        self._new_rows += rows
        self._new_labels += labelled
        run.position = stop
        return why

    def _checkpoint(self) -> None:
        self.observe()
        if (excess := self.waiting - self.max_pending) > 0:
            option = "max_pending" if self.options.max_pending else "memory"
            if not self.expired_rows:
                self.notify(
                    f"More than {self.max_pending:,} rows wait for a label, so the oldest "
                    f"are dropped. Raise {option} if their labels will still come."
                )
            self.served.expire(excess)
            self.expired_rows += excess
        # Checkpoints at which a fit is due move with the time that fits take; histories must not.
        is_regular = self.rows >= self._stop[0]
        if is_regular or self.memory.has_just_grown(self.labels):
            self.memory.keep_within(self.rows - self.labels, self.waiting, self.label_sums)
        is_regular |= self.labels % self._react_every == 0 or self.labels == self.memory.next_review
        if is_regular and (remarks := self.review()):
            self.notify(" ".join(remarks))
        if self._is_started:
            self.decision.tune(self.window, self.labels)
            now, due = Moment(float(self.labels), self.counters["label_time"].item()), self._due
            is_due = (
                now.labels >= due.labels
                or now.time >= due.time
                or self.trainer.asks_long_fit(self.labels)
            )
            if is_due or self.trainer.schedule.noticed is not None:
                self.trainer.poll(now)
                return self._fit_if_wanted()
        self._plan_segments()

    def _fit_if_wanted(self) -> None:
        """Fit now, unless that is the caller's job."""
        self.plan()
        if not self.background_fits and (job := self.fit_job()):
            self.install(self.guard.interruptibly(job.run))

    def _plan_segments(self) -> None:
        versions, every, due = self.trainer.versions, self._react_every, self._due
        regular, review = (self.labels // every + 1) * every, self.memory.next_review
        regular = min(regular, review) if review > self.labels else regular
        self._stop = (
            float((self.rows // ROWS_PER_CHECKPOINT + 1) * ROWS_PER_CHECKPOINT),
            float(min(regular, max(due.labels, self.labels + 1))),
            due.time,
            self._is_started,
        )
        source, stand_in = step.MODEL, versions.mean_label
        if versions.is_obsolete or not versions.has_model:
            if self.options.obsolete_model == "null":
                source, stand_in = step.STAND_IN, stand_in * np.nan
            else:
                source = step.RUNNING_MEAN if math.isnan(stand_in[0]) else step.STAND_IN
        classes, preference = self.layout.classes, self.decision.preference
        self._serving = (source, versions.serving, classes, self.label_sums, stand_in, preference)

    def _add_columns(self, width: int) -> None:
        if self.rows >= self.options.warmup_size:
            names = self.converter.schema.names[self.layout.width : width]
            self.notify(f"New column: {', '.join(map(repr, names))}.")
        self.observe()
        self.grow(width)

    def _add_class(self, label: float) -> None:
        self.observe()
        if self.converter.targets.task == "classify":
            self.converter.targets.learn_class(int(label))
        self.grow(self.layout.width)
        if not self._is_started:
            self._is_started = True
            self.trainer.start(self.rows, float(self.served.rows.time[0]))
            self.plan()
