"""Is there drift? Detectors for errors, for one feature and for many."""

from driftline.core.component import Registry
from driftline.detectors.base import DRIFT, STABLE, WARNING, Alarm, Detector
from driftline.detectors.multivariate.multi import Multi

registry: Registry[Detector] = Registry(
    "detector",
    __name__,
    {
        "auto": "auto.combined:Auto",
        "auto_errors": "auto.errors:AutoErrors",
        "auto_features": "auto.features:AutoFeatures",
        "cusum": "errors.cusum:Cusum",
        "ddm": "errors.ddm:DDM",
        "eddm": "errors.eddm:EDDM",
        "ecdd": "errors.ecdd:ECDD",
        "hddm": "errors.hddm:HDDM",
        "adwin": "univariate.adwin:Adwin",
        "page_hinkley": "univariate.page_hinkley:PageHinkley",
        "kswin": "univariate.kswin:KSWIN",
        "lbdd": "univariate.lbdd:LBDD",
        "mcdd": "univariate.mcdd:MCDD",
        "kldist": "multivariate.kldist:KLDist",
        "aedd": "multivariate.aedd:AEDD",
        "ks": "multivariate.ks:KS",
        "mmd": "multivariate.mmd:MMD",
        "d3": "multivariate.d3:D3",
        "shapedd": "multivariate.shapedd:ShapeDD",
        "dawidd": "multivariate.dawidd:DAWIDD",
        "kcpd": "multivariate.kcpd:KCpD",
        "time_forest": "multivariate.time_forest:TimeForest",
        "outlier": "multivariate.outlier:Outlier",
        "add": "multivariate.add:ADD",
        "ndd": "multivariate.ndd:NDD",
        "aeddm": "multivariate.aeddm:AEDDM",
        "multi": "multivariate.multi:Multi",
        "inactive": "baselines:Inactive",
        "passive": "baselines:Passive",
    },
)
Multi.registry = registry
create, names, register = registry.create, registry.names, registry.register

__all__ = ["DRIFT", "STABLE", "WARNING", "Alarm", "Detector", "create", "names", "register"]
