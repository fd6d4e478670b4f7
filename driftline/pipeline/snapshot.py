"""An engine as saved state, and back: under the same settings and code, or under others.

Loading and a change of settings take the same way. The durable tier is read as it is, and a part
that cannot go on from where it was is rebuilt from the stored rows.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import msgspec
import numpy as np

from driftline.core.options import Options
from driftline.core.state import like, require, require_within
from driftline.features.histories import loaded_plan
from driftline.features.words import MAX_WORDS
from driftline.inputs.recode import Recoder
from driftline.pipeline.components import REGISTRIES, Components, reassemble
from driftline.pipeline.engine import Engine
from driftline.pipeline.guard import Guard
from driftline.pipeline.monitoring.recent import RecentRows
from driftline.pipeline.training import rebuild
from driftline.pipeline.training.versions import saved_model
from driftline.state import parts, schema

PRIMING_ROWS = 16_384  # the most that a new detector is shown; more than any looks back

# The options on which the saved state of a part depends, besides the part's own settings.
_SCHEDULE = {"warmup_size", "active_warmup", "incremental_memory"}
_DECISION = {"metric", "threshold", "positive"}
_COLUMNS = {"columns", "time", "target", "id_field", "timezone"}
# Changing these changes no answer by itself, so it is not worth a notice.
_BOUNDS = {
    "memory",
    "with_histories",
    "max_pending",
    "max_early_labels",
    "keep_versions",
    "check_rows",
    "verbose",
}
_COUNTERS = ("rows", "labels", "dropped_labels", "last_label", "last_time", "label_time")


def save(engine: Engine, in_memory: bool = False) -> schema.State:
    """It shares memory with the engine. `in_memory` leaves the parts as the objects they are."""
    engine.observe()
    settings, layout, trainer = engine.options.settings(), engine.layout, engine.trainer
    saved_parts = {
        "schedule": parts.described(trainer.schedule),
        "monitor": parts.described(engine.monitor),
        "decision": parts.described(engine.decision),
    }
    for role, part in () if in_memory else engine.parts._asdict().items():
        settings[role] = REGISTRIES[role].name_of(part)
        saved_parts[role] = parts.described(part, with_state=role != "model")
    counters: Any = {name: engine.counters[name].item() for name in _COUNTERS}
    return {
        "settings": settings,
        "columns": engine.converter.schema.save(layout.width),
        "classes": engine.converter.targets.save(),
        "served_rows": engine.served.save(),
        "labelled_rows": engine.window.save(),
        "memory": engine.memory.save(),
        "ids": engine.ids.save(engine.rows, layout.outputs),
        "counters": counters
        | {"expired_rows": engine.expired_rows, "label_sums": engine.label_sums},
        "events": engine.log.save(),
        "versions": trainer.versions.save(partial(saved_model, in_memory=in_memory)),
        "training": trainer.save(),
        "timeline": engine.timeline.save(),
        "diagnostics": engine.diagnostics.save(),
        "parts": saved_parts,
    }


def load(state: Any, guard: Guard, background_fits: bool) -> Engine:
    saved = msgspec.convert(state, schema.State)
    options, described = Options.from_settings(saved["settings"]), saved["parts"]
    chosen = {
        role: parts.created(registry, described[role]) for role, registry in REGISTRIES.items()
    }
    outdated = set()
    for role in ("detector", "policy"):
        if not parts.restore(chosen[role], described[role]):
            chosen[role] = chosen[role].fresh()
            outdated.add(role)
    engine = Engine(options, Components(**chosen), guard, background_fits)
    engine.stored_format = state["format"]
    if rebuilt := _fill(engine, saved, outdated, ()):
        engine.was_rebuilt = True
        engine.notify(f"The state was saved by another revision. {rebuilt}")
    return engine


def adjusted(old: Engine, changes: dict[str, Any]) -> Engine:
    """A new engine with other options. `old` is left as it was, but they share memory."""
    options = Options.from_settings(old.options.settings() | changes)
    saved = msgspec.convert(save(old, in_memory=True), schema.State)
    recoder = Recoder(old.converter.schema, options) if changes.keys() & _COLUMNS else None
    has_time = (recoder or old.converter).schema.time is not None
    chosen = reassemble(old.parts, old.options, options, changes, has_time)
    renewed = {role for role in REGISTRIES if getattr(chosen, role) is not getattr(old.parts, role)}
    void = {"detector"} if "watch" in changes else set()
    if recoder and recoder.changed:
        void = set(REGISTRIES)
    chosen = chosen._replace(**{role: getattr(chosen, role).fresh() for role in void - renewed})
    renewed |= void
    engine = Engine(options, chosen, old.guard, old.background_fits)
    rebuilt = _fill(engine, saved, renewed, changes, recoder)
    engine.log.continue_from(old.log)
    engine.stored_format = old.stored_format
    told = [
        f"{name} from {_shown(getattr(old.options, name))} to {_shown(value)}"
        for name, value in changes.items()
    ]
    if changes.keys() - _BOUNDS and (engine.rows or engine.ids.early):
        engine.notify(f"Changed {', '.join(told)}. {rebuilt}".strip())
    return engine


def _fill(
    engine: Engine,
    saved: schema.State,
    renewed: set[str],
    changes: Collection[str],
    recoder: Recoder | None = None,
) -> str:
    """Put the state into a new engine, and say what was rebuilt. `renewed` parts are blank."""
    has_features = _read_durable(engine, saved)
    trainer, at, remarks = engine.trainer, engine.progress, []
    versions = saved["versions"] | {"kept": []} if "model" in renewed else saved["versions"]
    outdated = trainer.versions.load(versions, can_serve=has_features)
    has_schedule = trainer.load(saved["training"], saved["parts"]["schedule"])
    engine.monitor.load(saved["parts"]["monitor"])
    decision = None if _DECISION.intersection(changes) else saved["parts"]["decision"]
    engine.decision.load(decision, engine.window, engine.labels)
    if recoder:
        engine.recode(recoder)
        remarks += recoder.remarks()
    if (recoder and recoder.changed) or {"entities", "columns", "model"}.intersection(changes):
        engine.memory.ask_for_review()
        if "model" in renewed and not trainer.versions.pinned:
            trainer.versions.drop_all(engine.layout)
        remarks += engine.review()
    trainer.refill(engine.served.all())
    if "model" in renewed:
        engine.guard.interruptibly(partial(rebuild.replace_model, trainer, engine.served, at))
        if trainer.versions.has_model:
            remarks.append(f"Version {trainer.versions.serving} serves; earlier ones are not kept.")
    elif outdated:
        rebuild.restore_versions(trainer, outdated, engine.served, at)
    if not has_schedule or _SCHEDULE.intersection(changes):
        trainer.restart_schedule(at)
    elif renewed & {"policy", "detector"}:
        trainer.schedule.ask_again()
    if "detector" in renewed:
        engine.monitor.prime(_stored_rows(engine))
    if "model" in renewed:
        engine.monitor.restart_errors(engine.rows)
    engine.plan()
    names = [role for role in REGISTRIES if role in renewed or (role == "model" and outdated)]
    if names:
        what = " and ".join(f"the {name}" for name in names)
        remarks.insert(0, f"Rebuilt {what} from the {engine.window.count:,} labelled rows kept.")
    return " ".join(remarks)


def _read_durable(engine: Engine, saved: schema.State) -> bool:
    """Returns whether the rows have the features that the present model works with."""
    counters: Any = saved["counters"]
    ids, columns, targets = saved["ids"], saved["columns"], engine.converter.targets
    engine.converter.schema.load(columns)
    has_labels = counters["labels"] or ids["early"] or saved["classes"]["labels"]
    targets.load(saved["classes"], bool(has_labels))
    require_within(columns["in_use"], 0, len(columns["names"]) + 1, "the count of columns")
    engine.grow(columns["in_use"])
    plan = loaded_plan(saved["memory"]["histories"]["plan"], engine.layout)
    words = saved["served_rows"]["words"].shape[1]
    require(words in (0, MAX_WORDS), "stored rows have the wrong shape")
    engine.grow(columns["in_use"], plan=plan, word_width=words)
    engine.memory.load(saved["memory"], engine.layout)
    engine.count_from({name: counters[name] for name in _COUNTERS}, counters["expired_rows"])
    engine.label_sums[:] = like(engine.label_sums, counters["label_sums"], "the sum of labels")
    has_features = engine.served.load(saved["served_rows"])
    has_features &= engine.window.load(saved["labelled_rows"])
    engine.ids.load(ids, engine.rows, engine.layout.outputs)
    engine.log.load(saved["events"])
    engine.timeline.load(saved["timeline"])
    engine.diagnostics.load(saved["diagnostics"])
    require(engine.window.count <= engine.labels <= engine.rows, "the counts disagree")
    require(engine.served.count <= engine.rows, "the counts disagree")
    require(np.all(np.diff(engine.served.rows.number) > 0), "the served rows are out of order")
    require(np.isfinite(engine.window.rows.y).all(), "a label is missing from the window")
    if targets.task != "regress":
        require_within(ids["early_labels"], 0, len(targets.codes), "an early label")
    return has_features


def _stored_rows(engine: Engine) -> RecentRows:
    labelled, versions = engine.window.last(PRIMING_ROWS), engine.trainer.versions
    served = engine.served.with_labelled(labelled).take(slice(-PRIMING_ROWS, None))
    rows = served, served.size, labelled, labelled.size
    return RecentRows(engine.layout, *rows, versions.since, versions.used)


def _shown(value: Any) -> str:
    is_plain = isinstance(value, str | int | float | dict | None)
    return repr(value) if is_plain else type(value).__name__
