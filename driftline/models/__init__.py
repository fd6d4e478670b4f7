"""Learners: our own trees and blend, LightGBM, and adapters for users' estimators."""

from driftline.core.component import Registry
from driftline.models.base import Model, Training

registry: Registry[Model] = Registry(
    "model",
    __name__,
    {
        "auto": "blend.model:Blend",
        "hoeffding": "hoeffding:HoeffdingTree",
        "arf": "arf:AdaptiveForest",
        "dwm": "dwm:WeightedMajority",
        "nsvm": "nsvm:NeutrosophicSVM",
        "lightgbm": "boosting:LightGBM",
        "linear": "linear:Linear",
        "mlp": "mlp:MLP",
        "condor": "condor:Condor",
        "sklearn": "estimators:SklearnModel",
        "river": "estimators:RiverModel",
    },
)
create, names, register = registry.create, registry.names, registry.register

__all__ = ["Model", "Training", "create", "names", "register"]
