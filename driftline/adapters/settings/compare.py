"""The settings of `driftline compare`."""

from driftline.core.settings import Configured


class CompareSettings(Configured):
    pass
