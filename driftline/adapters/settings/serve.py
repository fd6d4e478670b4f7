"""The settings of the HTTP server."""

from driftline.core.settings import Configured


class ServeSettings(Configured):
    pass
