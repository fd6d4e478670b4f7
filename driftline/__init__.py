"""driftline keeps a model accurate while its data drifts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftline import detectors, models, policies
    from driftline.core.errors import DriftlineError
    from driftline.evaluation.backtest import backtest
    from driftline.evaluation.compare import compare
    from driftline.pipeline.stealthy import Stealthy, load

__all__ = [
    "DriftlineError",
    "Stealthy",
    "backtest",
    "compare",
    "detectors",
    "load",
    "models",
    "policies",
]

_HOMES = {
    "DriftlineError": "core.errors",
    "Stealthy": "pipeline.stealthy",
    "load": "pipeline.stealthy",
    "backtest": "adapters.notebook",
    "compare": "adapters.notebook",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `driftline --help` loads neither numpy nor numba.
    if name in _HOMES:
        return getattr(import_module(f"driftline.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"driftline.{name}")
    raise AttributeError(f"module 'driftline' has no attribute {name!r}")
