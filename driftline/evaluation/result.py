"""What a backtest found."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
import numpy as np

from driftline.core.errors import SettingError
from driftline.evaluation.metrics import Metrics
from driftline.evaluation.scorecard import Piece
from driftline.pipeline.events import Drift, Event, Fit
from driftline.pipeline.output import feature_columns, spelt
from driftline.pipeline.row_store import widened_answers
from driftline.pipeline.stealthy import Stealthy


@dataclass(repr=False)
class BacktestResult:
    stealthy: Stealthy  # as it stands after the last label
    rows: int
    seconds: float  # in the engine, every fit included
    metrics: Metrics
    baseline: Metrics  # of repeating the last known label
    events: list[Event]
    pieces: list[Piece]  # empty unless the predictions were kept
    # The report is an adapter, so it is handed in; see adapters/notebook.py.
    as_html: ClassVar[Callable[["BacktestResult"], str] | None] = None

    @property
    def drifts(self) -> list[Drift]:
        return [event for event in self.events if isinstance(event, Drift)]

    @property
    def fits(self) -> list[Fit]:
        return [event for event in self.events if isinstance(event, Fit)]

    @property
    def retrains(self) -> int:
        """Models that took over, the warm-up's aside."""
        return sum(fit.is_retrain for fit in self.fits)

    @property
    def errors(self) -> np.ndarray:
        """Per row: 1 for a wrong or missing class, or the absolute error. NaN without a label."""
        return np.concatenate([piece.errors for piece in self._kept()])

    def predictions_frame(self, backend: Any = "polars") -> Any:
        """Columns row, prediction, label, model_version, p_CLASS and any history features.

        `backend` may be pandas.
        """
        pieces, classes = self._kept(), self.stealthy.classes
        columns: dict[str, Any] = {
            "row": np.arange(self.rows) + pieces[0].predictions.ids[0],
            "prediction": [value for piece in pieces for value in piece.predictions.prediction],
            "label": [spelt(y, piece.labels) for piece in pieces for y in piece.truth.tolist()],
            "model_version": np.concatenate([piece.predictions.model_version for piece in pieces]),
        }
        answers = np.concatenate(
            [widened_answers(p.predictions.served.answer, len(classes) or 1) for p in pieces]
        )
        columns |= {f"p_{label}": answers[:, code] for code, label in enumerate(classes)}
        starts = np.cumsum([0, *(len(piece.truth) for piece in pieces)])
        parts = (
            part._replace(places=part.places + start)
            for piece, start in zip(pieces, starts, strict=False)
            for part in piece.predictions.features or ()
        )
        for name, cells in feature_columns(parts, self.rows).items():
            columns[name] = cells.tolist() if cells.dtype == object else cells
        return _frame(columns, backend)

    def metrics_frame(self, backend: Any = "polars") -> Any:
        columns = {
            "metric": list(self.metrics),
            "model": list(self.metrics.values()),
            "last_label": [self.baseline.get(name) for name in self.metrics],
        }
        return _frame(columns, backend)

    def events_frame(self, backend: Any = "polars") -> Any:
        events = msgspec.to_builtins(self.events)
        names = ("type", "row", "since", "reason", "outcome", "model_version", "summary")
        return _frame({name: [event.get(name) for event in events] for name in names}, backend)

    def as_dict(self) -> dict[str, Any]:
        """The summary, as JSON values."""
        return {
            "rows": self.rows,
            "seconds": self.seconds,
            "retrains": self.retrains,
            "entities": self.stealthy.status().entities,
            "metrics": self.metrics,
            "baseline": self.baseline,
            "drifts": msgspec.to_builtins(self.drifts),
        }

    def __repr__(self) -> str:
        lines = [
            f"Backtest of {self.rows:,} rows in {self.seconds:.2f} s; "
            f"drifts: {len(self.drifts)}, retrains: {self.retrains}",
            f"{'':<18}{'model':>12}{'last label':>12}",
        ]
        for name, value in self.metrics.items():
            cells = (
                "-" if cell is None else f"{cell:.4f}" for cell in (value, self.baseline.get(name))
            )
            lines.append(f"{name:<18}" + "".join(f"{cell:>12}" for cell in cells))
        return "\n".join(lines)

    def _repr_html_(self) -> str | None:
        render = BacktestResult.as_html
        return render(self) if render else None

    def _kept(self) -> list[Piece]:
        if not self.pieces:
            raise SettingError("the predictions were not kept; pass keep_predictions=True")
        return self.pieces


def _frame(columns: dict[str, Any], backend: Any) -> Any:
    import narwhals

    return narwhals.from_dict(columns, backend=backend).to_native()
