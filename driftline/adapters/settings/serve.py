"""The settings of the HTTP server, and those that it shares with the Kafka worker."""

from typing import Annotated, Literal

from msgspec import Meta

from driftline.core.settings import Configured, option

Port = Annotated[int, Meta(ge=0, le=65_535)]
DEFAULT_PORT = 8000


class ServeSettings(Configured):
    state: str | None = option(None, "The folder that holds the server's journal and snapshot.")
    warm_start: str | None = option(
        None, "Begin from this file, saved by backtest --save, if there is no state yet."
    )
    fsync: bool = option(
        False, "Flush the disk before each answer, instead of five times a second."
    )
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs a token.")
    port: Port | None = option(None, f"The HTTP port (serve: {DEFAULT_PORT}); 0 picks a free one.")
    token: str | None = option(
        None, "The secret that requests must carry. Best given as DRIFTLINE_TOKEN.", secret=True
    )
    url: str | None = option(None, "The address of a running server, such as http://host:8000.")
    log_level: Literal["debug", "info", "warning", "error"] = option("info", "How much to log.")
