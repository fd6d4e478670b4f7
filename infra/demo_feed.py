"""Sends the stream of `driftline demo` to Kafka. The arguments go to `driftline replay`."""

import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from driftline.adapters.cli import main
from driftline.evaluation import demo

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "deliveries.csv"
        columns = demo.deliveries()
        columns[demo.TIME] = columns[demo.TIME].astype("datetime64[ms]")  # polars has no seconds
        pl.DataFrame(columns, nan_to_null=True).write_csv(file)
        stream = ["--target", demo.TARGET, "--time", demo.TIME, "--label-delay", demo.LABEL_DELAY]
        # New ids on each run, or a second one would count as repeats of the first.
        ids = ["--id-prefix", f"{time.time():.0f}-"]
        main(["replay", str(file), *stream, *ids, *sys.argv[1:]])
