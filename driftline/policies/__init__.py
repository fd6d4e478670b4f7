"""When to retrain, on which rows, and how much each counts."""

from driftline.core.component import Registry
from driftline.policies.base import Moment, Occasion, Policy

registry: Registry[Policy] = Registry(
    "policy",
    __name__,
    {
        "auto": "auto:AutoPolicy",
        "since_drift": "recency:SinceDrift",
        "rolling": "recency:Rolling",
        "gf_lin": "recency:LinearForgetting",
        "gf_exp": "recency:ExponentialForgetting",
        "ddgda": "ddgda.policy:DDGDA",
    },
)
create, names, register = registry.create, registry.names, registry.register

__all__ = ["Moment", "Occasion", "Policy", "create", "names", "register"]
