"""What taskpanel must read from every agent that has played the story in releases.py.

Each check reads the folder that HOME names, which a real run or a recording has filled.
"""

from pathlib import Path

from taskpanel.agents import events
from taskpanel.agents.transcripts.turn import Turn, activity_of, status_of
from tests.real_agents import model
from tests.real_agents import releases as story
from tests.real_agents.recording import batches_of

_PROJECT = Path(story.PROJECT)


def expect(found, wanted):
    """Outside pytest, a bare assert would not show the values."""
    assert found == wanted, f"found {found!r}, wanted {wanted!r}"


def events_of(release, *types):
    """Returns the events of these types. Of several with one id, the last stands."""
    every = (event for batch in batches_of(release.kind) for event in batch.events)
    return list({(type(e), e.id): e for e in every if isinstance(e, types)}.values())


def check_the_session(release):
    infos = [batch.info for batch in batches_of(release.kind) if batch.events]
    expect({(info.kind, info.is_subagent) for info in infos}, {(release.kind, False)})
    expect(len({info.session for info in infos}), 1)
    expect(infos[-1].cwd, _PROJECT)
    # These two are stored, so they may never be the prompt.
    expect([info for info in infos if story.PROMPT in (info.name, info.title)], [])


def check_the_turn(release):
    expect([each.text for each in events_of(release, events.Prompted)], [story.PROMPT])
    turn, activities = Turn(), []
    for event in (event for batch in batches_of(release.kind) for event in batch.events):
        turn = turn.after(event)
        if isinstance(event, events.CallStarted):
            expect(status_of(turn, _PROJECT, 0.0, is_interactive=False).state, "working")
            activities.append(activity_of(event, _PROJECT))
    wanted = ["Write a.py", "Edit a.py", f"Run {story.PASSING}", f"Run {story.FAILING}"]
    expect(list(dict.fromkeys(filter(None, activities))), wanted)
    status = status_of(turn, _PROJECT, 0.0)
    expect((status.state, status.error, turn.message.text), ("idle", None, story.LAST_MESSAGE))


def check_that_every_call_ends(release):
    started = {each.id for each in events_of(release, events.CallStarted)}
    expect(started - {each.id for each in events_of(release, events.CallEnded)}, set())


def check_the_commands(release):
    passed, failed = events_of(release, events.CommandRan)
    expect((passed.command, passed.exit_code, passed.output.strip()), (story.PASSING, 0, "marked"))
    expect((failed.command, failed.exit_code), (story.FAILING, 1))
    expect(failed.output.strip().splitlines()[-1], "FAILED (errors=1)")
    expect((passed.is_output_cut, failed.is_output_cut), (False, False))


def check_the_edits(release):
    def summary(edit):
        changed = [line for line in edit.diff.splitlines() if line.startswith(("+", "-"))]
        return edit.path, edit.change, edit.diff[:2], changed

    written, edited = map(summary, events_of(release, events.FileEdited))
    # Pi does not record whether the file was there before.
    change = "written" if release.kind == "pi" else "created"
    expect(written, (str(Path(story.FILE)), change, "@@", [f"+{story.OLD}"]))
    expect(edited, (str(Path(story.FILE)), "updated", "@@", [f"-{story.OLD}", f"+{story.NEW}"]))


def check_the_tokens(release):
    replies = len(release.setup("").calls) + 1
    each = (model.INPUT_TOKENS - model.CACHED_TOKENS, model.OUTPUT_TOKENS, model.CACHED_TOKENS, 0)
    used = [event.tokens for event in events_of(release, events.TokensUsed)]
    expect([sum(counts) for counts in zip(*used, strict=True)], [replies * n for n in each])


CHECKS = (
    check_the_session,
    check_the_turn,
    check_that_every_call_ends,
    check_the_commands,
    check_the_edits,
    check_the_tokens,
)


def _board(found):
    return [(e.agent.kind, e.agent.cwd, e.agent.state, e.done, e.total) for e in found]


def _board_at_last_step(release):
    return [(release.kind, _PROJECT, "working", *((1, 2) if release.has_plan else (0, 0)))]


def is_at_last_step(release, found):
    return _board(found) == _board_at_last_step(release)


def check_a_files_time(release):
    """Only a real run can show this, because it needs the file that a command touched."""
    ran, touched = events_of(release, events.CommandRan)[0], _PROJECT / story.TOUCHED
    # The kernel dates a file by a clock that moves in ticks of a few milliseconds.
    times = [ran.started - 0.01, touched.stat().st_mtime, ran.at + 0.001]
    expect(times, sorted(times))


def check_running(release, found):
    """Only a real run can show this, because it needs the agent's process."""
    expect(_board(found), _board_at_last_step(release))
