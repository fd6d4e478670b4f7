"""Is there drift? Detectors for errors, for one feature and for many."""

from driftline.core.component import Registry
from driftline.detectors.base import DRIFT, STABLE, WARNING, Alarm, Detector

registry: Registry[Detector] = Registry(
    "detector",
    __name__,
    {
        "auto": "auto:Auto",
        "auto_errors": "auto_errors:AutoErrors",
        "auto_features": "auto_features:AutoFeatures",
        "cusum": "cusum:Cusum",
        "ddm": "ddm:DDM",
        "eddm": "eddm:EDDM",
        "ecdd": "ecdd:ECDD",
        "hddm": "hddm:HDDM",
        "adwin": "adwin:Adwin",
        "page_hinkley": "page_hinkley:PageHinkley",
        "kswin": "kswin:KSWIN",
        "lbdd": "lbdd:LBDD",
        "mcdd": "mcdd:MCDD",
        "kldist": "kldist:KLDist",
        "aedd": "aedd:AEDD",
        "ks": "ks:KS",
        "mmd": "mmd:MMD",
        "d3": "d3:D3",
        "shapedd": "shapedd:ShapeDD",
        "dawidd": "dawidd:DAWIDD",
        "kcpd": "kcpd:KCpD",
        "time_forest": "time_forest:TimeForest",
        "outlier": "outlier:Outlier",
        "add": "add:ADD",
        "ndd": "ndd:NDD",
        "aeddm": "aeddm:AEDDM",
        "multi": "multi:Multi",
        "inactive": "baselines:Inactive",
        "passive": "baselines:Passive",
    },
)
create, names, register = registry.create, registry.names, registry.register

__all__ = ["DRIFT", "STABLE", "WARNING", "Alarm", "Detector", "create", "names", "register"]
