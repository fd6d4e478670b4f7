"""python -m benchmarks.everywhere [NAME ...]: Markdown tables of CPU microseconds a row.

Names such as `model:arf` or `policy` choose rows. The Kafka column needs Java, for a broker.
"""

import argparse
import contextlib
import gc
import tempfile
from pathlib import Path

from benchmarks.everywhere import interfaces
from benchmarks.everywhere.inputs import Input
from benchmarks.everywhere.interfaces import Choice, Interface
from driftline import detectors, models, policies
from infra.broker import temporary_broker

SHORT, LONG, NARROW, WIDE = 1_500, 10_000, 5, 100
# What each kind is timed beside: partners that add little time of their own.
PARTNERS = {
    "model": {"detector": "inactive", "policy": "auto"},
    "detector": {"model": "hoeffding", "policy": "since_drift"},
    "policy": {"model": "linear", "detector": "inactive"},
}
NAMES = {
    "model": [name for name in models.names() if name not in ("sklearn", "river")],
    "detector": detectors.names(),
    "policy": policies.names(),
}
Columns = dict[str, tuple[Interface, list[Input]]]


def print_table(kind: str, names: list[str], columns: Columns, rehearsal: Input) -> None:
    print(f"\n| {kind.capitalize()} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in names:
        choice: Choice = {kind: name, **PARTNERS[kind]}
        interfaces.one_row(choice, rehearsal)  # loads the kernels
        cells = []
        for interface, inputs in columns.values():
            gc.collect()
            figures = [interface(choice, data) * 1e6 for data in inputs]
            cells.append(" / ".join(f"{each:,.{int(each < 10)}f}" for each in figures))
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--every-shape", action="store_true", help="all four inputs everywhere")
    parser.add_argument("--only", nargs="+", help="the first words of these columns, such as HTTP")
    parser.add_argument("--bootstrap", help="use this broker, and leave topics on it")
    parser.add_argument("--client", default="confluent-kafka")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shapes = [(LONG, NARROW), (SHORT, WIDE), (SHORT, NARROW), (LONG, WIDE)]
        inputs = [Input(size, width, folder) for size, width in shapes]
        usual = inputs if arguments.every_shape else inputs[:2]
        columns: Columns = {
            "Batches": (interfaces.batches, inputs),
            "One row": (interfaces.one_row, usual),
            "Command line": (interfaces.command_line, usual),
            "HTTP": (interfaces.over_http, usual),
        }
        if "Kafka" in (arguments.only or ["Kafka"]):
            bootstrap = arguments.bootstrap or stack.enter_context(temporary_broker()).address
            columns["Kafka"] = interfaces.Kafka(bootstrap, arguments.client), usual
        if arguments.only:
            columns = {key: columns[key] for key in columns if key.split()[0] in arguments.only}
        for interface, _ in columns.values():
            interface({"model": "hoeffding"}, inputs[2])  # imports
        print("Each cell: rows x columns =", " / ".join(data.name for data in inputs))
        wanted = set(arguments.names or NAMES)
        for kind, names in NAMES.items():
            if chosen := [name for name in names if wanted & {kind, f"{kind}:{name}"}]:
                print_table(kind, chosen, columns, inputs[2])


if __name__ == "__main__":
    main()
