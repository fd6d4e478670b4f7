"""Features of a row's time, in UTC."""

from driftline.core.jit import kernel

_THURSDAY = 3  # 1 January 1970


@kernel(inner=True)
def hour_and_weekday(seconds: float) -> tuple[float, float]:
    """The hour has a fraction. Monday is 0."""
    return seconds % 86_400 / 3_600, (seconds // 86_400 + _THURSDAY) % 7
