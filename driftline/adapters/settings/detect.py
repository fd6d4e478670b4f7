"""The settings that only `driftline detect` takes."""

from driftline.core.settings import Configured, option


class DetectSettings(Configured):
    column: str | None = option(None, "Watch only this column.")
    whole_file: bool = option(False, "With kcpd, segment the whole file in hindsight.")
