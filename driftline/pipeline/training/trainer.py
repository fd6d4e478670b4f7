"""Prepares the fits that the schedule asks for, and swaps in the models that pass."""

import copy
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from driftline.core.entities import named_keys
from driftline.core.errors import DataError, SettingError
from driftline.core.options import Options
from driftline.core.rows import Layout, Rows
from driftline.pipeline.components import Components
from driftline.pipeline.events import Fit
from driftline.pipeline.memory import Memory
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.training.fit import FitJob, FitResult
from driftline.pipeline.training.model_inputs import has_histories
from driftline.pipeline.training.normaliser import NormaliserMemory
from driftline.pipeline.training.schedule import Schedule
from driftline.pipeline.training.supervision import Supervision
from driftline.pipeline.training.versions import Version, Versions
from driftline.pipeline.window import ClassBuffer, Window
from driftline.policies import Moment, Occasion
from driftline.state import parts, schema

RETRY_GROWTH = 0.03  # of the labels, between two tries at a long fit; chosen by hand

_CAUSES = {
    "warm-up": "at the end of the warm-up",
    "schedule": "on schedule",
    "drift": "after a drift",
    "request": "on request",
    "histories": "to try the histories",
}


class Progress(NamedTuple):
    """How far the stream has come."""

    rows: int
    labels: int
    time: float  # of the last row that had one
    label_time: float  # the newest among the labelled rows

    @property
    def moment(self) -> Moment:
        return Moment(float(self.labels), self.label_time)


class Trainer:
    """Idle, or a fit is wanted (`wanted_fit`), which `install` answers. It only reads `window`."""

    def __init__(
        self, options: Options, components: Components, window: Window, memory: Memory
    ) -> None:
        self.options, self.window, self.policy = options, window, components.policy
        self.layout, blank = Layout(), window.last(0)
        self._buffer = ClassBuffer(blank, max(options.warmup_size // 2, 1))
        self._memory = NormaliserMemory(options.normaliser_memory)
        self.supervision = Supervision(components.detector, blank)
        self.schedule = Schedule(options, components.model.needs_fit)
        self.versions = Versions(components.model, options)
        self._remembered = memory
        self._long_fitted_at = self._long_tried_at = 0  # counts of labels; 0 for a new plan

    @property
    def wanted_fit(self) -> int | None:
        return None if self.schedule.request is None else self.schedule.attempt

    def grow(self, layout: Layout) -> None:
        self.layout = layout
        for part in (self._buffer, self.versions, self.supervision):
            part.grow(layout)

    def start(self, row: int, time: float) -> None:
        """The first label has come, and with it the task."""
        self.schedule.start(time)
        if self.versions.model.online:
            self.versions.start_online(self.options.seed, row)

    def observe(self, recent: RecentRows, drift_start: int | None) -> None:
        if drift_start is not None:
            self.schedule.notice_drift(drift_start)
        if self._is_balanced and recent.new_labels:
            self._buffer.append(recent.labelled.take(slice(-recent.new_labels, None)))
        if self.options.normaliser_memory and recent.new_rows:
            self._memory.add(recent.served.x[-recent.new_rows :])

    def due(self) -> Moment:
        return self.schedule.due(self.policy) if self._is_free else Moment()

    def poll(self, now: Moment) -> None:
        """Act on a drift, and want a fit if one is due."""
        versions = self.versions
        if versions.pinned or (versions.model.adapts and self.policy.trusts_adaptive_models):
            self.schedule.ignore_drift()
        if self._is_free:
            if self.schedule.open_drift(now, self.policy):
                versions.set_obsolete(self.options.obsolete_model != "last_model")
            self.schedule.consider(now, self.policy, self._count_fresh)
            if self.asks_long_fit(int(now.labels)):
                self.schedule.ask("schedule" if versions.model.long_memory else "histories", now)

    def asks_long_fit(self, labels: int) -> bool:
        """A period that the user has set is kept to, and the next fit will do."""
        is_free = self._is_free and self.policy.is_adaptive and self.schedule.awaited != "warm-up"
        return is_free and self._is_long_fit_due(labels)

    def follow(self, refilled: Callable[[Rows], Rows]) -> None:
        """There are other histories, which no model has been fitted on."""
        self.rewrite_rows(refilled)
        self._long_fitted_at = self._long_tried_at = 0

    def request_fit(self, now: Moment) -> None:
        if self.versions.pinned:
            raise SettingError(f"version {self.versions.serving} is pinned; unpin it first")
        if not now.labels:
            raise DataError("there are no labelled rows to train on yet")
        if self.wanted_fit is None:
            self.schedule.ask("request", now)

    def roll_back(self, version: int | None, row: int) -> None:
        before = self.versions.serving
        self.versions.roll_back(version, self.window.last(0), row)
        if self.versions.serving != before:
            self.schedule.withdraw()

    def set_pinned(self, pinned: bool) -> None:
        self.versions.set_pinned(pinned)
        self.schedule.withdraw()

    def job(self, at: Progress, detached: bool = False) -> FitJob:
        """The fit that is wanted, on the labels so far. Changes nothing."""
        schedule, serving, options = self.schedule, self.versions.model, self.options
        window, inside = self.window, np.flatnonzero(self.window.inside())
        can_share = not detached and len(inside) and inside[0] + len(inside) == window.count
        training = window.last(len(inside)) if can_share else window.rows.take(inside)
        arrivals = at.labels - window.count + inside + 1
        chosen = self.supervision.training_rows(training)
        if chosen is None and self._is_balanced:
            chosen = self._buffer.held()
        if chosen is not None:
            training, arrivals = chosen, np.full(chosen.size, at.labels)
        seed = np.random.SeedSequence([options.seed, schedule.attempt]).generate_state(1)[0] >> 1
        reason, name = (
            schedule.request or "request",
            getattr(serving, "name", type(serving).__name__),
        )
        is_asked = schedule.request in ("request", None) and bool(self.layout.plan.entities)
        is_long = is_asked or self._is_long_fit_due(at.labels)
        has_kept = is_long and serving.long_memory and chosen is None and self.policy.is_unbounded
        return FitJob(
            attempt=schedule.attempt,
            normaliser=options.normaliser,
            check_rows=options.check_rows * (self.versions.has_model and reason != "warm-up"),
            occasion=Occasion(
                reason, self.layout, schedule.drift_start, at.rows, at.time, name, int(seed)
            ),
            policy=copy.deepcopy(self.policy),
            serving=copy.deepcopy(serving) if detached else serving,
            rows=training,
            arrivals=arrivals,
            serving_through=self.versions.trained_through,
            weights=None if chosen is None else np.ones(chosen.size),
            normaliser_rows=self._memory.matrix(self.layout.width),
            supervise=self.supervision.trainer(),
            is_long=is_long,
            named_entities=bool(named_keys(options.entities)),
            kept=self._remembered.labelled(at.labels) if has_kept else None,
        )

    def install(self, result: FitResult, at: Progress) -> Fit:
        """A replay may bring a fit that the present code would not have asked for yet."""
        versions, schedule = self.versions, self.schedule
        reason = result.reason or schedule.request or "schedule"
        if result.attempt != self.wanted_fit:
            schedule.ask(reason, at.moment, result.attempt)
        self.policy = result.policy or self.policy
        summary = f"A model trained {_CAUSES[reason]} was not used: {result.summary}."
        model = result.model
        if result.outcome == "swapped" and model is None:  # another revision fitted it
            model = self.refit(at, at.rows).model
        if model is not None and result.mean_label is not None:
            version = Version(
                versions.newest + 1, at.rows, reason, result.training_rows, result.check
            )
            unseen = self.window.last(min(at.labels - result.trained_through, self.window.reach()))
            versions.add(version, model, Rows(*map(np.copy, unseen)))
            versions.note_training(result.trained_through, result.mean_label)
            self.supervision.install(result.supervision)
            summary = (
                f"Version {versions.serving} took over, trained {_CAUSES[reason]} "
                f"on {result.training_rows:,} rows."
            )
        if result.was_long:
            self._long_tried_at = at.labels
            if model is not None or not versions.model.long_memory:
                self._long_fitted_at = at.labels
        needs_model = versions.is_obsolete or (versions.model.needs_fit and not versions.has_fit)
        schedule.finish(model is not None, needs_model)
        rows, check = result.training_rows, result.check
        return Fit(at.rows - 1, reason, result.outcome, versions.serving, rows, check, summary)

    def refit(self, at: Progress, row: int) -> FitResult:
        """An unchecked fit on the labels known at this row, or else on all that are stored."""
        job, labelled, least = self.job(at), self.window.all(), self.options.warmup_size
        result = job.failed(f"fewer than {least:,} labelled rows are stored")
        if self.versions.newest:  # with `active_warmup`, also before the warm-up has ended
            least = min(least, labelled.size)
        if row < at.rows:  # an earlier version must not know what came later
            job = dataclasses.replace(job, kept=None)
        known = job.rows.labelled_at <= row
        then = job.on(job.rows.take(known), None if job.weights is None else job.weights[known])
        for attempt in (then, job.on(labelled, np.ones(labelled.size))):
            if result.model is None and attempt.rows.size >= least:
                result = attempt.run()
        return result

    def rewrite_rows(self, change: Callable[[Rows], Rows]) -> None:
        for store in (self._buffer, self.supervision.first_rows):
            store.rewrite(change, self.layout)

    def recode(self, change: Callable[[Rows], Rows], layout: Layout) -> None:
        """Columns have changed their kinds, so every model and scale is void."""
        self.layout, self._memory = layout, NormaliserMemory(self.options.normaliser_memory)
        self.rewrite_rows(change)

    def restart_schedule(self, at: Progress) -> None:
        """Plan the next fit afresh. One that is under way no longer counts."""
        self.schedule = self.schedule.restarted(self.options, at.moment, self.versions.has_fit)

    def refill(self, served: Rows) -> None:
        """Let a class buffer or a normaliser's memory that is new begin with the stored rows."""
        if self._is_balanced and not self._buffer.count:
            self._buffer.append(self.window.all())
        if self.options.normaliser_memory and not self._memory:
            self._memory.add(served.x[-self.options.normaliser_memory :])

    def save(self) -> schema.Training:
        return {
            "fits_requested": self.schedule.attempt,
            "class_buffer": self._buffer.save(),
            "first_rows": self.supervision.first_rows.save(),
            "label_request": self.supervision.request,
            "normaliser_rows": self._memory.save(),
            "long_fitted_at": self._long_fitted_at,
            "long_tried_at": self._long_tried_at,
        }

    def load(self, saved: schema.Training, schedule: schema.Part) -> bool:
        """Returns whether the schedule could be restored."""
        if self._is_balanced:
            self._buffer.load(saved["class_buffer"])
        self.supervision.load(saved["first_rows"], saved["label_request"])
        self._memory.load(saved["normaliser_rows"])
        self._long_fitted_at, self._long_tried_at = saved["long_fitted_at"], saved["long_tried_at"]
        blank = copy.copy(self.schedule)
        is_restored = parts.restore(self.schedule, schedule)
        self.schedule = self.schedule if is_restored else blank
        self.schedule.count_from(saved["fits_requested"])
        return is_restored

    @property
    def _is_free(self) -> bool:
        return self.schedule.request is None and not self.versions.pinned

    @property
    def _is_balanced(self) -> bool:
        return self.options.class_balance == "buffer" and self.layout.classes > 0

    def _is_long_fit_due(self, labels: int) -> bool:
        if not self.layout.plan.entities or labels < (1 + RETRY_GROWTH) * self._long_tried_at:
            return False
        model, last = self.versions.model, self._long_fitted_at
        is_settled = not model.long_memory and has_histories(model.layout, self.layout)
        return not last or (not is_settled and labels >= model.long_fit_due(last))

    def _count_fresh(self) -> int:
        if self._is_balanced and not self._buffer.is_full():
            return 0
        labelled = self.window.last(self.window.reach())
        if (missing := self.supervision.missing_labels(labelled)) is not None:
            return self.options.warmup_size - missing  # so the next look is at the last of them
        return int(np.count_nonzero(labelled.number >= self.schedule.drift_start))
