"""Builds the page of a backtest, the demo, a comparison, a drift search or a running server."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from driftline.adapters.report import wording
from driftline.adapters.report.page import Curve, Page, Table, Tile
from driftline.adapters.report.timeline_view import TimelineView
from driftline.adapters.report.wording import counted, format_error
from driftline.evaluation.demo import FROZEN_AFTER, Demo
from driftline.evaluation.result import BacktestResult
from driftline.pipeline.events import Drift, Event, Fit, Notice
from driftline.pipeline.monitoring.timeline import LAST_LABEL, MODEL, USUAL_LABEL, Timeline
from driftline.pipeline.stealthy import Stealthy

if TYPE_CHECKING:
    from driftline.evaluation.compare import Comparison

MAX_INCIDENTS = 30
_MAX_MARKS = 400
_MAX_FITS = 200
_MAX_OTHER_CURVES = 5


def backtest_page(name: str, result: BacktestResult, notes: Sequence[str] = ()) -> Page:
    error, baseline = (format_error(e, wording.is_rate(result)) for e in wording.errors(result))
    labels = result.stealthy.engine.labels
    tiles = [
        Tile(_measure(wording.is_rate(result)), error, f"last label: {baseline}"),
        Tile("Rows", f"{result.rows:,}", f"{labels:,} labelled"),
        _drift_tile(len(result.drifts), result.drifts),
        _retrain_tile(result.retrains, sum(fit.outcome == "rejected" for fit in result.fits)),
    ]
    page = _stealthy_page("Backtest", Path(name).name, result.stealthy, result.events)
    return replace(
        page,
        headline=wording.backtest_verdict(result),
        detail=wording.backtest_detail(result),
        notes=list(notes),
        tiles=tiles,
        tables=[wording.scores(result), *page.tables],
    )


def demo_page(demo: Demo) -> Page:
    page = backtest_page("generated food deliveries", demo.adaptive)
    frozen = _other_curve("Never retrained", demo.frozen)
    unfitted = FROZEN_AFTER // page.axis.span + 1
    frozen.values[:unfitted] = [None] * unfitted
    return replace(
        page,
        kind="Demo",
        headline=wording.demo_verdict(demo),
        detail=wording.demo_detail(demo),
        curves=[page.curves[0], frozen, page.curves[1]],
        known_changes=dict(demo.changes),
        tables=[wording.scores(demo.adaptive, demo.frozen), *page.tables[1:]],
    )


def compare_page(name: str, comparison: "Comparison", notes: Sequence[str] = ()) -> Page:
    """Drifts, versions and labels are shown for the winner."""
    (label, best), *others = ((one.name, one.result) for one in comparison.standings)
    page = backtest_page(name, best, notes)
    curves = [_other_curve(*other) for other in others[:_MAX_OTHER_CURVES]]
    return replace(
        page,
        kind="Comparison",
        headline=comparison.verdict,
        detail=f"The figures, drifts and versions below are those of {label}.",
        curves=[replace(page.curves[0], name=label), *curves, page.curves[1]],
        ranking=wording.ranking(comparison),
    )


def detect_page(
    name: str, timeline: Timeline, drifts: Sequence[Drift], notes: Sequence[str] = ()
) -> Page:
    view = TimelineView(timeline)
    headline = f"{counted(len(drifts), 'drift').capitalize()} in {view.rows:,} rows"
    if drifts:
        largest = max(drifts, key=lambda drift: drift.size)
        where = f", in {largest.features[0]}" if largest.features else ""
        which = "The largest" if len(drifts) > 1 else "It"
        headline += f". {which} began at row {largest.since:,}{where}"
    tiles = [
        Tile("Drifts", f"{len(drifts):,}"),
        Tile("Rows", f"{view.rows:,}"),
        Tile("Columns watched", f"{len(view.columns):,}"),
        Tile("Columns that moved", f"{len({name for d in drifts for name in d.features}):,}"),
    ]
    parts = _drift_parts(view, drifts)
    return Page(
        kind="Drift search",
        title=Path(name).name,
        headline=f"{headline}.",
        notes=list(notes),
        tiles=tiles,
        **parts,
    )


def live_page(stealthy: Stealthy, title: str) -> Page:
    status, events = stealthy.status(), stealthy.events
    page = _stealthy_page("Live", title, stealthy, events)
    view = TimelineView(stealthy.engine.timeline)
    errors = view.mean_error(MODEL), view.mean_error(LAST_LABEL)
    state = "pinned" if status.pinned else "a fit is under way" if status.fitting else "serving"
    recent = format_error(status.rolling_error, page.is_rate)
    tiles = [
        Tile(_measure(page.is_rate), recent, "over the latest labels"),
        Tile("Predictions", f"{status.predictions:,}", f"{status.expired_rows:,} never labelled"),
        Tile("Labels", f"{status.labels:,}", f"{status.pending_rows:,} awaited"),
        _drift_tile(status.drifts, [event for event in events if isinstance(event, Drift)]),
        _retrain_tile(status.retrains, status.rejected_fits),
        Tile("Model version", f"{status.model_version:,}", state),
    ]
    return replace(
        page,
        headline=wording.verdict(*errors, wording.LAST_LABEL, page.is_rate),
        detail=wording.activity(status.drifts, status.retrains),
        notes=[f"Column {name!r} has had no value so far." for name in status.empty_columns[:5]],
        tiles=tiles,
        incidents=page.incidents[::-1],
        incident_count=status.drifts,
        is_live=True,
    )


def _stealthy_page(kind: str, title: str, stealthy: Stealthy, events: Sequence[Event]) -> Page:
    view, is_rate = (
        TimelineView(stealthy.engine.timeline),
        stealthy.engine.converter.targets.task != "regress",
    )
    fits = [event for event in events if isinstance(event, Fit)]
    notices = [[f"{e.row:,}", e.summary] for e in events if isinstance(e, Notice)][-_MAX_FITS:]
    usual = "Commonest class" if is_rate else "Mean label"
    return Page(
        kind=kind,
        title=title,
        headline="",
        is_rate=is_rate,
        curves=[
            Curve("Model", "model", view.errors(MODEL)),
            Curve("Last label", "baseline", view.errors(LAST_LABEL)),
            Curve(usual, "baseline", view.errors(USUAL_LABEL)),
        ],
        swaps=_thinned([fit.row for fit in fits if fit.outcome == "swapped"]),
        notices=Table("Notices", ["Row", "What happened"], notices[::-1]),
        tables=[_versions(fits)],
        labels=view.labels(),
        **_drift_parts(view, [e for e in events if isinstance(e, Drift)], kind == "Live"),
    )


def _drift_parts(
    view: TimelineView, drifts: Sequence[Drift], latest: bool = False
) -> dict[str, Any]:
    by_weight = drifts if latest else sorted(drifts, key=lambda drift: (_hurts(drift), drift.size))
    shown = sorted(by_weight[-MAX_INCIDENTS:], key=lambda drift: drift.row)
    return {
        "axis": view.axis(),
        "drifts": _thinned([drift.row for drift in drifts]),
        "strips": view.strips({name for drift in shown for name in drift.features[:1]}),
        "features": len(view.columns),
        "incidents": [replace(drift, features=drift.features[:8]) for drift in shown],
        "incident_count": len(drifts),
    }


def _versions(fits: Sequence[Fit]) -> Table:
    rows = [
        [
            str(fit.model_version) if fit.outcome == "swapped" else fit.outcome,
            f"{fit.row:,}",
            fit.reason,
            f"{fit.training_rows:,}",
            f"{fit.check.loss:.3g} against {fit.check.rival_loss:.3g}"
            if fit.check
            else fit.summary * (fit.outcome == "failed") or "-",
        ]
        for fit in reversed(fits[-_MAX_FITS:])
    ]
    return Table("Model versions", ["Version", "Row", "Why", "Trained on", "Loss in check"], rows)


def _other_curve(name: str, result: BacktestResult) -> Curve:
    return Curve(name, "rival", TimelineView(result.stealthy.engine.timeline).errors(MODEL))


def _measure(is_rate: bool) -> str:
    return "Error rate" if is_rate else "Mean absolute error"


def _hurts(drift: Drift) -> bool:
    return bool(drift.harm and drift.harm.hurts)


def _drift_tile(count: int, drifts: Sequence[Drift]) -> Tile:
    return Tile("Drifts", f"{count:,}", f"the last at row {drifts[-1].row:,}" if drifts else "")


def _retrain_tile(retrains: int, rejected: int) -> Tile:
    return Tile("Retrains", f"{retrains:,}", f"{rejected:,} more rejected" if rejected else "")


def _thinned(rows: list[int]) -> list[int]:
    return rows[:: len(rows) // _MAX_MARKS + 1]
