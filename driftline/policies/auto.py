"""The default policy."""

from driftline.policies.pace import Pace


class AutoPolicy(Pace):
    name = "auto"
