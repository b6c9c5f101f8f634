import pytest

from taskpanel import __version__
from taskpanel.cli import parser
from taskpanel.cli.parser import parse, parser_of
from tests.support.ledgers import put

COMMANDS = [name for name in parser.COMMANDS if not name.startswith("_")]
TASK_COMMANDS = [f"task {name}" for name in parser_of("task").subcommands]


def test_version(run):
    assert run("--version") == (0, f"taskpanel {__version__}\n", "")


@pytest.mark.parametrize("line", ["--help", "help", "work --help"])
def test_help_names_every_command_and_hides_the_internal_ones(run, line):
    status, out, err = run(*line.split())
    assert (status, err) == (0, "")
    assert [name for name in COMMANDS if f"\n  {name} " not in out] == []
    assert "__" not in out


def test_help_groups_the_commands_with_the_everyday_ones_first(run):
    sections = [each.splitlines() for each in run("--help").out.split("\n\n")]
    groups = {heading: [row.split()[0] for row in rows] for heading, *rows in sections[2:]}
    assert next(iter(groups.values()))[:2] == ["watch", "beside"]
    assert "report" in groups["see what got done:"]
    assert "doctor" in groups["set up:"]


def test_every_example_in_the_help_parses(run):
    examples = run("--help").out.partition("examples:\n")[2].splitlines()
    parsed = [parse(example.strip().split("  ")[0].split()[1:]) for example in examples]
    assert {"taskpanel watch", "taskpanel beside", "taskpanel task claim"} <= {
        each.parser.prog for each in parsed
    }


@pytest.mark.parametrize("command", COMMANDS + TASK_COMMANDS)
def test_each_command_has_its_own_help(run, command):
    result = run(*command.split(), "--help")
    assert result.out.startswith(f"usage: taskpanel {command} ")
    assert run("help", *command.split()) == result


def test_options_may_stand_before_the_command(run, tmp_path):
    put(tmp_path / "show" / "tasks" / "work", 1)
    assert run("--config-dir", tmp_path / "show", "status", "work").out == "0/1\n"


def test_a_list_named_like_a_command_is_reached_through_watch(run, config):
    put(config / "tasks" / "doctor", 1)
    assert run("watch", "doctor", "--json").json["list"] == "doctor"


def test_a_stray_list_does_not_take_over_a_command(run, config):
    for name in ("agents", "report", "run"):
        put(config / "tasks" / name, 1)
    assert run("agents", "--json").json == {"agents": []}
    assert "runs" in run("report", "--json").json
    assert run("run", "--json").json["list"] == "run"


def test_a_command_that_was_mistyped_is_suggested(run):
    assert "Did you mean `taskpanel lists`?" in run("list").err
    assert run("list").out == ""


def test_a_usage_error_prints_no_control_character(run):
    status, _, err = run("show", "work", "\x1b]0;title\x07")
    assert status == 2
    assert err.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shwo work", "'shwo' is not a command"),
        ("show work --bad", "taskpanel show: error: unrecognized arguments: --bad"),
        ("show work --dir here", "not both"),
        ("work --all", "takes no LIST"),
        ("--agent api --all", "--agent takes the place"),
        ("--pane-size 0 beside -- true", "number of cells"),
        ("task", "required: COMMAND"),
        ("task list work", "name the list with --list"),
        ("task update 1 --list work", "give something to change"),
        ("task update 1 --list work --status done", "in_progress"),
        ("task claim --list work", "--owner"),
        ("beside agent --resume", "put -- before"),
        ("wait --timeout -1", "not a number of seconds"),
        ("wait --timeout nan", "not a number of seconds"),
        ("history --json --clear", "not allowed with"),
        ("history work --clear", "takes no LIST"),
        ("restore first", "RUN"),
        ("completion csh", "bash"),
    ],
)
def test_wrong_usage_exits_2_and_says_what_is_wrong(run, line, message):
    status, out, err = run(*line.split())
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]
