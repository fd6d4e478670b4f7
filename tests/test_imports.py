"""Imports do no work: a heavy library loads only when something that needs it is chosen."""

import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import driftline
from driftline.adapters import cli
from driftline.pipeline.components import REGISTRIES

HEAVY = {"sklearn", "lightgbm", "kafka", "confluent_kafka", "river", "polars", "pandas"}
LOOP = """
import driftline
stealthy = driftline.Stealthy("hoeffding")
stealthy.label_one(stealthy.predict_one({"x": 1.5}).id, "yes")
stealthy.to_bytes()
"""


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import driftline.adapters.cli", HEAVY | {"numpy", "numba"}),
        (LOOP, HEAVY | {"driftline.adapters", "driftline.evaluation"}),
    ],
    ids=["command line", "loop"],
)
@pytest.mark.slow
def test_unneeded_libraries_stay_unloaded(program, unwanted):
    listing = program + "\nimport sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not unwanted.intersection(loaded)


def test_no_module_is_part_of_an_import_circle():
    """Imports inside functions, for type checkers, and by name through `import_module` count."""
    graph = grimp.build_graph("driftline", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    imports["driftline"] |= {f"driftline.{home}" for home in driftline._HOMES.values()}
    imports[cli.__name__] |= {f"{cli.__name__}.{home}" for home, _ in cli.COMMANDS.values()}
    for role, registry in REGISTRIES.items():
        package = {"policy": "driftline.policies"}.get(role, f"driftline.{role}s")
        homes = {registry.lookup(name).__module__ for name in registry.names()}
        imports[package] |= homes & graph.modules
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules


def test_only_those_tables_of_names_import_by_name():
    package = Path(driftline.__file__).parent
    users = {path for path in package.rglob("*.py") if "import_module(" in path.read_text()}
    assert {path.relative_to(package).as_posix() for path in users} == {
        "__init__.py",
        "adapters/cli/__init__.py",
        "adapters/cli/options.py",  # the three registries, for --help
        "core/component.py",
        "core/libraries.py",  # other packages only
    }
