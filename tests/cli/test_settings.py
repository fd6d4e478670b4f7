import re
from collections import Counter
from pathlib import Path

import click
import pytest

from driftline.adapters.cli.options import with_settings
from driftline.adapters.settings import FIELDS, Settings
from driftline.adapters.settings.files import BacktestSettings
from driftline.adapters.settings.text import flag
from driftline.core import limits
from driftline.core.errors import SettingError
from driftline.core.options import Options
from driftline.core.settings import setting_types

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"


@click.command()
@with_settings(Options, BacktestSettings, "missing")
def command(settings):
    return settings


@pytest.fixture
def parse(tmp_path, monkeypatch):
    def parse(*flags, config="", **variables):
        (tmp_path / "c.toml").write_text(config)
        for name, value in variables.items():
            monkeypatch.setenv(f"DRIFTLINE_{name}", value)
        return command.main([*flags, "--config", str(tmp_path / "c.toml")], standalone_mode=False)

    return parse


def test_a_flag_beats_a_variable_which_beats_the_file(parse):
    config = "seed = 1\nwarmup-size = 1\nreact_every = 1\njson = true"
    settings = parse("--seed", "3", "--no-json", config=config, SEED="2", WARMUP_SIZE="2")
    assert (settings.seed, settings.warmup_size, settings.react_every) == (3, 2, 1)
    assert settings.json is False
    assert settings.given == {"seed", "warmup_size", "react_every", "json"}


def test_text_becomes_the_type_of_its_setting(parse):
    flags = ["--period", "500", "--window", "7d", "--target", "007", "--missing", "a, b"]
    flags += ["--model-settings", "rate=0.5", "--model-settings", "kind=rbf"]
    settings = parse(*flags, VERBOSE="true", COLUMNS='{"a": "ignore"}')
    assert (settings.period, settings.window, settings.target) == (500, "7d", "007")
    assert settings.model_settings == {"rate": 0.5, "kind": "rbf"}
    assert (settings.verbose, settings.missing) == (True, ("a", "b"))
    assert settings.columns == {"a": "ignore"}


def test_tables_are_merged_by_name(parse):
    config = '[columns]\na = "ignore"\nb = "ignore"'
    settings = parse("--columns", "b=numeric", config=config)
    assert settings.columns == {"a": "ignore", "b": "numeric"}


def test_the_settings_of_other_commands_are_left_alone(parse):
    settings = parse(config="port = 1", PORT="tcp://made-up-by-kubernetes", SERVICE_HOST="x")
    assert (settings.given, settings.port) == (set(), Settings().port)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"config": "modle = 1"}, "unknown setting 'modle'; choose from: .*model"),
        ({"config": "seed = "}, "not valid TOML"),
        ({"config": "seed = 'one'"}, "invalid seed"),
        ({"TRAGET": "y"}, "unknown variable 'DRIFTLINE_TRAGET'.*DRIFTLINE_TARGET"),
        ({"SEED": "one"}, "DRIFTLINE_SEED"),
        ({"TASK": "guess"}, "choose from: auto, classify, regress"),
        ({"COLUMNS": "a"}, "NAME=VALUE"),
        ({"COLUMNS": "a=words"}, "choose from: numeric, categorical"),
    ],
)
def test_a_bad_setting_is_refused(parse, sources, message):
    with pytest.raises(SettingError, match=message):
        parse(**sources)


def test_no_two_groups_share_a_name():
    names = Counter(name for group in Settings.__bases__ for name in setting_types(group))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_page_lists_every_setting_with_its_default():
    listed = dict(re.findall(r"^\| `(--[\w-]+)` \|(.*?)\|", PAGE.read_text("utf-8"), re.MULTILINE))
    defaults = {flag(name): getattr(Settings(), name) for name in FIELDS}
    assert {name: text.strip(" `") for name, text in listed.items()} == {
        name: "off" if value is False else "" if value in (None, {}, ()) else str(value)
        for name, value in defaults.items()
    }


def test_the_page_lists_every_limit():
    rows = re.findall(r"^\| `(MAX_\w+)` \| (\S+) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    expected = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert {name: float(value.replace(",", "")) for name, value in rows} == expected
