"""The settings of `driftline compare`."""

from driftline.core.settings import Configured, Count, option


class CompareSettings(Configured):
    winner: str = option("winner.toml", "Write the winner's settings to this file, for --config.")
    jobs: Count | None = option(None, "Strategies that run at once (one per core if not given).")
