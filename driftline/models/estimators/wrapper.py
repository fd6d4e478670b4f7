"""What the wrappers of users' estimators share."""

import logging
from collections.abc import Sequence
from typing import Any

from driftline.core.errors import SettingError
from driftline.models.base import Model

_log = logging.getLogger("driftline")


class WrappedEstimator(Model):
    """Works on a copy of `estimator`, which is never changed."""

    estimator: Any

    def reset(self) -> None:
        super().reset()
        self.fitted: Any = None
        self._has_warned = False

    def require_methods(self, *methods: str) -> None:
        for method in methods:
            if not hasattr(self.estimator, method):
                raise SettingError(f"{type(self.estimator).__name__} has no method {method}")

    def set_tasks(self, tasks: tuple[str, ...]) -> None:
        vars(self)["tasks"] = tasks  # other models state them for their whole class

    def labels(self) -> Sequence[Any]:
        return self.layout.labels or range(self.layout.classes)

    def category(self, column: int, code: float) -> str:
        return self.layout.values[column][int(code)] if self.layout.values else str(int(code))

    def warn_once(self, error: Exception, consequence: str) -> None:
        """A row that upsets the estimator must not stop the stream. Logged once per version."""
        if not self._has_warned:
            self._has_warned = True
            name = type(self.estimator).__name__
            _log.warning("%s failed on a row (%r); such rows %s.", name, error, consequence)
