"""The engine as a river estimator, and our detectors as river's."""

import hashlib
from collections import OrderedDict
from typing import Any, ClassVar

from river import base

from driftline import detectors
from driftline.core.errors import SettingError
from driftline.pipeline.output import Prediction
from driftline.pipeline.stealthy import Stealthy
from driftline.state import parts


class _Wrapper:
    """river has no ids, so a label goes to the oldest waiting row with the same features.

    The engine then scores the answer that was served, however late the label is.
    """

    _task: ClassVar[str]

    def __init__(
        self, model: Any = "auto", detector: Any = "auto", policy: Any = "auto", **options: Any
    ) -> None:
        self.model, self.detector, self.policy, self.options = model, detector, policy, options
        self.stealthy = Stealthy(model, detector, policy, **{**options, "task": self._task})
        self._served = 0
        self._waiting: OrderedDict[bytes, list[int]] = OrderedDict()  # ids by their row's digest
        self._waiting_count = 0
        self._last: tuple[bytes, Prediction] | None = None

    def learn_one(self, x: dict[Any, Any], y: Any, **kwargs: Any) -> None:
        row, digest = _identified(x)
        if digest in self._waiting:
            self.stealthy.label_one(self._waiting[digest][0], y)
            self._stop_waiting(digest)
        else:
            self.stealthy.process([row], [self._served], [self._served], [y])
            self._served += 1
        self._last = None

    def _answer(self, x: dict[Any, Any]) -> Prediction:
        """Asking twice in a row, as for a class and then its probability, serves one row."""
        row, digest = _identified(x)
        if self._last is None or self._last[0] != digest:
            self._last = digest, self.stealthy.predict_one(row, self._served)
            self._waiting.setdefault(digest, []).append(self._served)
            self._served += 1
            self._waiting_count += 1
            if self._waiting_count > self.stealthy.engine.max_pending:
                self._stop_waiting(next(iter(self._waiting)))
        return self._last[1]

    def _stop_waiting(self, digest: bytes) -> None:
        del self._waiting[digest][0]
        self._waiting_count -= 1
        if not self._waiting[digest]:
            del self._waiting[digest]


class StealthyClassifier(_Wrapper, base.Classifier):
    """A classifier that detects drift and retrains. It takes the arguments of `Stealthy`."""

    _task = "classify"

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return dict(self._answer(x).probabilities or {})

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self._answer(x).prediction


class StealthyRegressor(_Wrapper, base.Regressor):
    """A regressor that detects drift and retrains. It takes the arguments of `Stealthy`."""

    _task = "regress"

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> float:
        return self._answer(x).prediction or 0.0


class DriftDetector(base.DriftAndWarningDetector, base.BinaryDriftAndWarningDetector):
    """One of our detectors for errors or for one feature, by name and settings."""

    def __init__(self, name: str = "auto_errors", **settings: Any) -> None:
        super().__init__()
        self.name, self.settings = name, settings
        self.detector = detectors.create(name, **settings)
        if self.detector.watches == "features":
            raise SettingError(f"{name} watches whole rows, but river gives a detector one number")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"detector": parts.described(self.detector)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A detector that another revision pickled starts again."""
        vars(self).update(state, detector=detectors.create(state["name"], **state["settings"]))
        if not parts.restore(self.detector, state["detector"]):
            self.detector.reset()

    def update(self, x: float) -> None:
        signal = self.detector.update(x)
        self._drift_detected = signal == detectors.DRIFT
        self._warning_detected = signal == detectors.WARNING


def _identified(x: dict[Any, Any]) -> tuple[dict[str, Any], bytes]:
    """The row with its names sorted, since their order must not matter, and its digest."""
    row = {str(name): x[name] for name in sorted(x, key=str)}
    return row, hashlib.blake2b(repr(row).encode(), digest_size=16).digest()
