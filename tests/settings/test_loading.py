import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from platformdirs import user_state_path

from taskpanel.cli import main
from taskpanel.cli.arguments import options_given, settings_of
from taskpanel.cli.parser import parse
from taskpanel.errors import TaskpanelError
from taskpanel.settings.loading import (
    MAX_BYTES,
    load_settings,
    parse_settings,
    settings_path,
)
from taskpanel.settings.model import RULES, Remote, Settings
from taskpanel.system.files import state_path
from tests.support.platforms import make_fifo, native

SHOWN_PATH = native("~/.config/taskpanel/config.toml")
WHOLE = """\
# Every setting, none as its default.
config_dir = "~/Work"
config_dirs = ["~/a", "~/b"]
no_reset = true
read_only = true
no_history = true
bell = true
ascii = true
mouse = false
notify = true
on_event = "say Café"
reset_delay = 2
history_days = 7.5
import_history = false
pane_size = 60
pane_side = "left"
checks = ["./verify.sh"]

[keys]
quit = "Q"
down = ["J", "down"]

[remotes.build]
ssh = "build"
"""
AS_WRITTEN = Settings(
    *("~/Work", ("~/a", "~/b"), True, True, True, True, True, False, True, "say Café"),
    *(2.0, 7.5, False, "60", "left", (("quit", ("Q",)), ("down", ("J", "down")))),
    checks=("./verify.sh",),
    remotes=(Remote("build", "ssh", "build"),),
)


def write(contents):
    settings_path().parent.mkdir(parents=True, exist_ok=True)
    settings_path().write_bytes(contents.encode() if isinstance(contents, str) else contents)


def of_line(*words):
    return settings_of(parse(words))


def test_with_no_file_or_an_empty_one_every_setting_has_its_default():
    assert load_settings() == Settings()
    write("")
    assert load_settings() == Settings()


def test_where_the_file_is(home, monkeypatch):
    for base, folder in (
        (str(home / "x"), home / "x"),
        ("", home / ".config"),
        ("relative", home / ".config"),
    ):
        monkeypatch.setenv("XDG_CONFIG_HOME", base)
        assert settings_path() == Path(folder, "taskpanel", "config.toml")


@pytest.mark.parametrize(
    "contents",
    [
        WHOLE,
        "\ufeff" + WHOLE,
        WHOLE.replace("\n", "\r\n"),
        WHOLE.replace("_", "-"),
        WHOLE.replace("bell", "Bell").replace("keys", "KEYS").replace("quit", "Quit"),
        WHOLE.replace('"left"', '"Left"').replace("7.5", '"7.5"').replace("true", '"True"'),
    ],
    ids=["clean", "BOM", "CRLF", "dashes", "case of keys", "spelling of values"],
)
def test_the_file_as_people_save_it(contents):
    write(contents)
    assert load_settings() == AS_WRITTEN
    assert all(ours != usual for ours, usual in zip(AS_WRITTEN, Settings(), strict=True))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("notfy = true", "notfy: no such setting. Did you mean notify?"),
        ("reset = false", "reset: no such setting. Did you mean no_reset?"),
        ("[zzz]", "zzz: no such setting. There are: config_dir, "),
        ("bell = true\nBELL = false", "BELL: given twice"),
        ("bell = 'loud'", "bell: expected true or false, not 'loud'"),
        ("ascii = true\nbell = True\n", "(at line 2, column 8): 'bell = True'"),
        ("bell =", "'bell ='"),
        ("reset_delay = -1", "reset_delay: expected a number of seconds"),
        ("reset_delay = nan", "reset_delay: expected"),
        ("reset_delay = true", "reset_delay: expected"),
        ("history_days = 0", "history_days: expected a number of days above 0"),
        ("pane_size = '100%'", "pane_size: expected"),
        ("pane_side = 'up'", "pane_side: expected one of right, left, top, bottom"),
        ("config_dirs = ['$HOME/x']", "config_dirs: expected a list of paths that start with"),
        ("on_event = ['a']", "on_event: expected a shell command"),
        ('on_event = "\\u0000"', "on_event: expected a shell command"),
        ("keys = 1", "keys: expected a table"),
        ("[keys]\nbell = true", "keys.bell: this setting must stand above [keys]"),
        ("[keys]\nquit = 1", "keys.quit: expected a key in quotes"),
        ("bell = true".encode("utf-16"), "not UTF-8"),
        pytest.param("a = " + "[" * 9000, "nested too deeply", id="deep"),
        pytest.param("#" * MAX_BYTES + "\n", "larger than 64 KiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_the_path(capsys, contents, message):
    write(contents)
    assert main(["status"]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith(f"taskpanel: {SHOWN_PATH}: ")
    assert message in err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("quitt = 'Q'", "keys.quitt: no such action. Did you mean quit?"),
        ("down = 'j'\nquit = 'j'", "keys.quit: 'j' is also the key of down"),
        ("quit = 'hyper+q'", "keys.quit: 'hyper+q' is no key"),
    ],
)
def test_a_mistake_in_the_keys_stops_only_a_panel(capsys, monkeypatch, keys, message):
    write(f"[keys]\n{keys}")
    assert main(["status"]) == 0
    assert capsys.readouterr() == ("no tasks\n", "")
    main(["doctor"])
    assert message in capsys.readouterr().out
    monkeypatch.setattr("taskpanel.cli.watch._has_terminal", lambda: True)
    for command in (["watch"], ["beside", "--", "true"]):
        assert main(command) == 1
        assert f"{SHOWN_PATH}: {message}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "seconds"), [("10m", 600), ("1.5H", 5400), ("30 s", 30), ("45", 45), ("1d", 86400)]
)
def test_a_length_of_time_may_have_a_unit(monkeypatch, text, seconds):
    write(f"reset_delay = '{text}'\nhistory_days = '2w'")
    assert (load_settings().reset_delay, load_settings().history_days) == (seconds, 14)
    write("")
    monkeypatch.setenv("TASKPANEL_RESET_DELAY", text)
    assert load_settings().reset_delay == seconds
    assert parse(["wait", "--timeout", text]).timeout == seconds


@pytest.mark.parametrize("make", [os.mkdir, make_fifo, lambda path: os.symlink("nothing", path)])
def test_what_is_no_file_is_refused_without_hanging(make):
    settings_path().parent.mkdir(parents=True)
    make(settings_path())
    with pytest.raises(TaskpanelError, match="not a regular file"):
        load_settings()


def test_the_environment_outranks_the_file_and_a_flag_outranks_both(monkeypatch):
    write("bell = true\nnotify = true\nascii = true\non_event = 'file'\nreset_delay = 1")
    variables = {"NOTIFY": "Off", "ASCII": "0", "BELL": "", "ON_EVENT": "variable"}
    for name, text in (
        variables | {"RESET_DELAY": "2.5", "CONFIG_DIRS": os.pathsep.join(["~/a", "~/b", ""])}
    ).items():
        monkeypatch.setenv(f"TASKPANEL_{name}", text)
    assert of_line("--ascii", "--on-event", "") == Settings(
        bell=True, ascii=True, on_event="", reset_delay=2.5, config_dirs=("~/a", "~/b")
    )


def test_the_agents_variable_outranks_the_files_config_folder(monkeypatch, capsys, tmp_path):
    write(f"config_dir = '{tmp_path}/file'")
    main(["task", "create", "--list", "a", "One"])
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", f"{tmp_path}/variable")
    main(["task", "create", "--list", "b", "One"])
    main(["task", "create", "--list", "c", "One", "--config-dir", f"{tmp_path}/flag"])
    made = {each.relative_to(tmp_path).as_posix() for each in tmp_path.glob("*/tasks/*")}
    assert made == {"file/tasks/a", "variable/tasks/b", "flag/tasks/c"}


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TASKPANEL_BELL", "loud")
    with pytest.raises(TaskpanelError, match="TASKPANEL_BELL: expected true or false, not 'loud'"):
        load_settings()


def test_a_flag_can_undo_whatever_the_file_turns_on():
    write(WHOLE)
    words = ["--reset", "--no-read-only", "--history", "--no-bell", "--no-ascii"]
    words += ["--mouse", "--no-notify", "--on-event="]
    undone = of_line(*words)
    for name in ("no_reset", "read_only", "no_history", "bell", "notify", "ascii", "mouse"):
        assert getattr(undone, name) == getattr(Settings(), name)
    assert not undone.on_event
    assert options_given(parse(words)) == words


def test_with_no_file_its_parsers_are_not_loaded(monkeypatch):
    def loaded():
        command = [sys.executable, "-X", "importtime", "-m", "taskpanel", "status"]
        report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        names = {line.rpartition("|")[2].strip() for line in report.splitlines()}
        return names & {"tomllib", "pydantic_core", "pydantic"}

    monkeypatch.setenv("TASKPANEL_ASCII", "1")
    assert loaded() == set()
    write(WHOLE)
    assert loaded() == {"tomllib"}


def test_every_setting_has_a_rule_and_a_row_in_the_docs():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    assert {*RULES, "keys", "remotes"} == set(Settings._fields)
    assert [name for name in RULES if not re.search(rf"(?m)^\| [^|]*`{name}`", page)] == []


_VALUES = st.sampled_from(
    [
        *("true", "0", "48", "-1", "1e999", "nan", "9" * 5000, "9" * 400, "1979-05-27", "''"),
        *("'~'", "'~\\0'", '"~\\u0000"', "'35%'", "'j'", "[]", "[[]]", "['/a', 1]", "{quit = 1}"),
    ]
)
_NAMES = st.sampled_from([*Settings._fields, "keys.quit", "keys.up.x", "''", "BELL"])
_LINES = st.builds("{} = {}".format, _NAMES, _VALUES | st.text(max_size=9)) | st.just("[keys]")
_DAMAGED = st.builds(
    lambda at, cut, extra: WHOLE.encode()[:at] + extra + WHOLE.encode()[at + cut :],
    st.integers(0, len(WHOLE)),
    st.integers(0, 9),
    st.binary(max_size=3),
)
_FILES = _DAMAGED | st.lists(_LINES, max_size=3).map(lambda lines: "\n".join(lines).encode())


def gives_settings_or_a_message(contents):
    try:
        values = parse_settings(contents)
    except TaskpanelError as error:
        assert 0 < len(str(error)) < 600
    else:
        hash(Settings(**values))
        for name in values.keys() - {"keys", "remotes"}:
            assert type(values[name]) is RULES[name].type
            items = values[name] if RULES[name].type is tuple else [values[name]]
            assert all(map(RULES[name].accepts, items))


@given(_FILES)
def test_any_file_gives_settings_or_a_message(contents):
    gives_settings_or_a_message(contents)


@pytest.mark.soak
@settings(max_examples=20_000)
@given(_FILES)
def test_fuzzed_files(contents):
    gives_settings_or_a_message(contents)


@pytest.mark.parametrize("given", ["", "/some/where"])
def test_the_state_folder_is_the_platforms_own(monkeypatch, given):
    monkeypatch.delenv("TASKPANEL_STATE_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", given)
    assert state_path("a") == user_state_path("taskpanel", appauthor=False) / "a"


def test_one_variable_moves_the_state_folder_on_every_system(monkeypatch, home):
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "other"))
    monkeypatch.setenv("TASKPANEL_STATE_DIR", "~/mine")
    assert state_path("a") == home / "mine" / "a"
