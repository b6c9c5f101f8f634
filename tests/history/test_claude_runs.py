import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskpanel.cli.history import run_record
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.system.json_lines import MAX_LINE_BYTES
from tests.support.agent_files import append, pad, session_id
from tests.support.archives import origin
from tests.support.conversations import Conversation, stamp
from tests.support.ledgers import put
from tests.support.observations import everything, look, spent, written

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "history" / "claude"
VERSIONS = ["2.1.358", "2.1.87"]
# For each run: its outcome, and each task's owner, whole seconds, files and replies.
EXPECTED = {
    "subagent": [("completed", [(None, 3, ["survey.md"], 6), (None, 1, ["found.md"], 3)])],
    "team": [("completed", [("alice", 2, ["parser.py"], 2), ("team-lead", 5, ["printer.py"], 2)])],
    "todos": [("open", [(None, 3, [], 1), (None, None, [], 1)])],
    "worktree": [("completed", [(None, 1, ["new.py"], 3)])],
}


@pytest.fixture
def recorded(config, clock):
    def recorded(version, script):
        clock.epoch = 2e9
        return shutil.copytree(RECORDINGS / version / script, config / "projects" / "project")

    return recorded


def figures(history, run):
    owners = [each.task.owner for each in history.tasks(run.id)]
    return [
        (owner, seconds and int(seconds), files, replies)
        for owner, (seconds, files, replies) in zip(owners, spent(history, run.id), strict=True)
    ]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("script", EXPECTED)
def test_a_real_agents_run(history, recorded, caught_up, version, script):
    recorded(version, script)
    caught_up()
    assert [(run.outcome, figures(history, run)) for run in history.runs()] == EXPECTED[script]
    origin = history.run(1).origin
    branch = "worktree-trial" if script == "worktree" else "main"
    assert (origin.project, origin.branch) == (Path("/project"), branch)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_real_run_with_failed_calls_and_then_a_fork(history, recorded, caught_up, version):
    recorded(version, "work")
    assert caught_up()[1:] == [("open", ["Only in the fork"])]
    fork, first = history.runs()
    assert fork.origin.name != first.origin.name
    assert figures(history, first)[:2] == [(None, 1, ["hello.sh"], 4), (None, 2, [], 4)]
    assert history.tasks(first.id)[0].evidence.tokens.output == 107 + 108 + 109 + 110
    assert history.tasks(first.id)[2].deleted


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("script", [*EXPECTED, "work"])
def test_lines_in_another_layout_give_the_same(history, recorded, tmp_path, version, script):
    folder = recorded(version, script)
    catch_up(history, Settings())
    for path in folder.rglob("*.jsonl"):
        records = map(json.loads, path.read_bytes().splitlines())
        text = "".join(json.dumps(each, sort_keys=True) + "\r\n" for each in records)
        path.write_bytes(text.encode("utf-8-sig"))
    catch_up(other := History(tmp_path / "other", history.clock), Settings())
    assert [tasks for _, tasks in sorted_runs(other)] == [t for _, t in sorted_runs(history)]


@pytest.mark.parametrize("has_folders", [False, True])
@pytest.mark.parametrize("steps", [[(0, 1)], [(0,), (1,)], [(1,), (0,)]])
def test_a_list_that_moved_to_the_background_is_one_run(
    history, recorded, caught_up, config, steps, has_folders
):
    paths = sorted(recorded("2.1.358", "moved").iterdir())
    texts = [path.read_bytes() for path in paths]
    for path in paths:
        path.unlink()
        if has_folders:
            put(config / "tasks" / path.stem, 1)
    for step in steps:
        for number in step:
            paths[number].write_bytes(texts[number])
        caught_up()
    [run] = history.runs()
    assert (run.origin.name, run.done, run.total) == (paths[1].stem, 2, 2)


def test_what_panels_saw_before_and_after_a_move_is_one_run(history, talk, caught_up, config):
    old, new = (origin(config / "tasks" / each) for each in (talk.session, session_id(2)))
    talk.create(1).create(2).update(1, "completed").update(2, "in_progress")
    for where in (old, new):
        tasks = written(talk.at, 1, "completed"), written(talk.at, 2, "in_progress")
        history.record(where, [look(talk.at + 0.5, *tasks, whole=True)])
        talk.wait(10)
    moved = {"type": "continued-in", "continuedInSessionId": session_id(2)}
    talk.write(moved | {"timestamp": stamp(talk.at - 9.75)})
    assert caught_up() == [("open", ["Task 1", "Task 2"])]
    history.record(new, [look(talk.at, written(talk.at, 2, "completed"))])
    assert [(run.origin.name, run.done) for run in history.runs()] == [(session_id(2), 2)]


def sorted_runs(history):
    return sorted(everything(history), key=lambda pair: pair[0].first_seen)


def test_a_record_that_only_quotes_a_call_or_a_reply_tells_nothing(history, talk, caught_up):
    talk.create(1).update(1, "in_progress")
    other = Conversation(talk.config, talk.cwd, talk.at, path=talk.config / "other").create(2)
    for record in map(json.loads, other.path.read_bytes().splitlines()):
        talk.write({"type": "api-request-blob"} | record | {"type": "api-request-blob"})
    talk.call("Bash", {}, {"stdout": other.path.read_text()}, "Task #3 created successfully: No")
    talk.call("TaskOutput", {}, {"task": {"task_id": "b1", "status": "completed"}})
    assert (caught_up(), spent(history)) == ([("open", ["Task 1"])], [(None, [], 2)])


def test_an_edit_of_a_file_past_the_line_limit_is_still_named(history, talk, caught_up):
    talk.create(1).update(1, "in_progress")
    whole_file = {"originalFile": "x" * MAX_LINE_BYTES}
    talk.call("Edit", {"file_path": "/big.txt"}, whole_file)
    pad(talk.path, 40)
    talk.update(1, "completed")
    caught_up()
    assert spent(history)[0][1] == ["big.txt"]


def test_an_old_agents_subagent_stands_beside_its_lead(history, talk, caught_up):
    talk.create(1).update(1, "in_progress")
    path = talk.path.with_name("agent-a.jsonl")
    Conversation(talk.config, talk.cwd, talk.at, path=path, isSidechain=True).edit("a.py")
    caught_up()
    assert spent(history) == [(None, ["a.py"], 1)]


RECORDS = [
    json.loads(line)
    for name in ("2.1.358/team", "2.1.87/subagent", "2.1.87/todos")
    for path in sorted((RECORDINGS / name).rglob("*.jsonl"))
    for line in path.read_bytes().splitlines()
]
ODD = st.sampled_from(
    [
        *[None, True, -1, 1.5, 10**30, float("nan"), [], {}, [None], [[]], {"id": []}, [{"id": 1}]],
        *["", "1", "deleted", "\ud83d", "a\0b", "../..", "/", "x" * 5000, "9" * 5000],
        *["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z", "2026-13-45T00:00:00.000Z"],
    ]
)


def places(value, path=()):
    inner = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value if isinstance(value, list) else ())
    )
    for key, each in inner:
        yield (*path, key)
        yield from places(each, (*path, key))


PLACES = list(places(RECORDS))
DAMAGE = {
    "changes": st.lists(st.tuples(st.sampled_from(PLACES), ODD), max_size=60),
    "cut": st.integers(0, 40_000),
    "junk": st.binary(max_size=20),
}


def survives(scratch, changes, cut, junk):
    records = json.loads(json.dumps(RECORDS))
    for path, value in sorted(changes, key=lambda change: -len(change[0])):
        holder = records
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = value
    data = b"".join(json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in records)
    append(scratch / "projects" / "p" / "damaged.jsonl", data[:cut] + junk + data[cut:])
    Conversation(scratch, scratch, 100.0).create(1, "Sound")
    history = History(scratch / "history")
    assert catch_up(history, Settings(config_dir=str(scratch)))
    assert "Sound" in json.dumps(
        list(map(run_record, history.details(history.runs()))), allow_nan=False
    )


@settings(max_examples=40)
@given(**DAMAGE)
def test_a_damaged_transcript_stops_no_import(tmp_path_factory, changes, cut, junk):
    survives(tmp_path_factory.mktemp("config"), changes, cut, junk)


@pytest.mark.soak
@settings(max_examples=1000)
@given(**DAMAGE)
def test_the_same_at_length(tmp_path_factory, changes, cut, junk):
    survives(tmp_path_factory.mktemp("config"), changes, cut, junk)
