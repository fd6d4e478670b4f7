"""Users' own scikit-learn and river estimators as models."""

from typing import Any

from driftline.core.errors import SettingError
from driftline.models.base import Model
from driftline.models.estimators.river_model import RiverModel
from driftline.models.estimators.sklearn_model import SklearnModel

__all__ = ["RiverModel", "SklearnModel", "wrap"]


def wrap(estimator: Any) -> Model:
    if isinstance(estimator, type):
        raise SettingError(f"the model is a class; pass an instance: {estimator.__name__}()")
    if hasattr(estimator, "learn_one"):
        return RiverModel(estimator=estimator)
    if hasattr(estimator, "fit"):
        return SklearnModel(estimator=estimator)
    raise SettingError(
        "the model must be a name, a driftline Model, or a scikit-learn or river estimator, "
        f"not {type(estimator).__name__}"
    )
