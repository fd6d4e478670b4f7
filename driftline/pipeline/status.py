"""The loop's counters, for a dashboard, a metrics endpoint or a summary."""

import numpy as np
from msgspec import Struct

from driftline.pipeline.engine import Loop
from driftline.pipeline.join import Ledger
from driftline.pipeline.monitoring.recent import row_errors
from driftline.pipeline.steps import DROPPED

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


def status_of(loop: Loop, ledger: Ledger) -> Status:
    loop.observe()
    errors = row_errors(loop.trainer.window.last(_ROLLING), loop.layout.classes)
    errors = errors[~np.isnan(errors)]
    return Status(
        predictions=loop.rows,
        labels=loop.labels,
        model_version=loop.trainer.versions.serving,
        task=loop.targets.task,
        rolling_error=float(errors.mean()) if len(errors) else None,
        drifts=loop.log.drifts,
        retrains=loop.log.retrains,
        rejected_fits=loop.log.rejected_fits,
        failed_fits=loop.log.failed_fits,
        fitting=loop.trainer.schedule.request is not None,
        pinned=loop.trainer.versions.pinned,
        pending_rows=loop.waiting,
        expired_rows=loop.pending.expired,
        early_labels=len(ledger.early),
        unmatched_labels=ledger.expired_labels + int(loop.tally[DROPPED]),
        repeated_rows=ledger.repeated_rows,
        repeated_labels=ledger.repeated_labels,
        empty_columns=sorted(loop.schema.empty),
    )
