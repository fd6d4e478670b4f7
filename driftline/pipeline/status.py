"""The engine's counters, for a dashboard, a metrics endpoint or a summary."""

import numpy as np
from msgspec import Struct

from driftline.pipeline.engine import Engine
from driftline.pipeline.monitoring.recent import row_errors

_ROLLING = 1_000


class Status(Struct):
    predictions: int
    labels: int  # learned
    model_version: int
    task: str
    rolling_error: float | None  # error rate or MAE over the last 1,000 labels
    drifts: int
    retrains: int
    rejected_fits: int
    failed_fits: int
    fitting: bool
    pinned: bool
    pending_rows: int  # waiting for a label
    expired_rows: int  # gave up waiting
    early_labels: int  # waiting for a row
    unmatched_labels: int  # their row never came, or had expired
    repeated_rows: int
    repeated_labels: int
    empty_columns: list[str]  # every value so far was missing
    entities: list[str]  # whose histories are kept
    keys: int  # that have a history
    evicted_keys: int  # idle ones that made room
    remembered_rows: int  # labelled, in the long memory
    sampled_out_rows: int  # labelled, and dropped from it


def status_of(engine: Engine) -> Status:
    """Only reads. Labels that the engine holds back count as if it had learned them."""
    ids, counts, versions = engine.ids, engine.log.counts, engine.trainer.versions
    classes, (subjects, labels) = engine.layout.classes, engine.held
    errors, held = row_errors(engine.window.last(_ROLLING), classes), 0
    if subjects:
        slots, y = engine.served.waiting(subjects), np.array(labels)
        y = engine.converter.targets.codes[y.astype(np.int64)] if classes else y
        rows = engine.served.rows.take(slots)._replace(y=y).take(slots >= 0)
        errors, held = np.append(errors, row_errors(rows, classes))[-_ROLLING:], rows.size
    errors = errors[~np.isnan(errors)]
    dropped = engine.counters["dropped_labels"].item() + len(subjects) - held
    return Status(
        predictions=engine.rows,
        labels=engine.labels + held,
        model_version=versions.serving,
        task=engine.converter.targets.task,
        rolling_error=float(errors.mean()) if len(errors) else None,
        drifts=counts["drifts"],
        retrains=counts["retrains"],
        rejected_fits=counts["rejected_fits"],
        failed_fits=counts["failed_fits"],
        fitting=engine.trainer.wanted_fit is not None,
        pinned=versions.pinned,
        pending_rows=engine.waiting - held,
        expired_rows=engine.expired_rows,
        early_labels=len(ids.early),
        unmatched_labels=ids.expired_labels + dropped,
        repeated_rows=ids.repeated_rows,
        repeated_labels=ids.repeated_labels,
        empty_columns=sorted(engine.converter.schema.empty),
        entities=[entity.name for entity in engine.layout.plan.entities if entity.columns],
        keys=engine.memory.histories.keys,
        evicted_keys=engine.memory.histories.evicted,
        remembered_rows=len(engine.memory.long),
        sampled_out_rows=engine.memory.long.dropped,
    )
