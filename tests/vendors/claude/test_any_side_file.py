"""Every small file that tells of an agent, with any of its values or bytes replaced."""

import json
import os
import shutil

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskpanel.clock import Clock
from tests.support.agent_files import (
    append,
    line,
    prompt_line,
    put_repository,
    put_session,
    put_team,
    session_id,
    todo,
    transcript_path,
)
from tests.support.damage import assert_sound, damage
from tests.support.finder import Finder
from tests.support.homes import Home

A = session_id(1)


def stage(config, project):
    """The JSON files of a working lead with a teammate and a subagent."""
    transcript = append(transcript_path(config, project, A), prompt_line(cwd=str(project)))
    subagent = transcript.with_suffix("") / "subagents" / "agent-a"
    append(subagent.with_suffix(".jsonl"), prompt_line())
    mate = {"name": "qa", "agentId": "qa@auth", "cwd": str(project), "color": "red"}
    mate |= {"tmuxPaneId": "%1", "isActive": True}
    times = dict.fromkeys(("statusUpdatedAt", "promptedAt"), 1)
    texts = dict.fromkeys(("name", "waitingFor", "tmux", "entrypoint"), "x")
    return [
        put_session(config, A, put_repository(project), status="busy", **times, **texts),
        put_team(config, "auth", A, [mate], createdAt=1, leadProcess={"pid": os.getpid()}),
        append(subagent.with_suffix(".meta.json"), line(description="Look", requestShape="x")),
        append(config / "settings.json", line(env={"CLAUDE_CODE_TASK_LIST_ID": "work"})),
        append(config / "todos" / f"{A}-agent-{A}.json", json.dumps([todo("Read")]).encode()),
    ]


@pytest.mark.parametrize("examples", [60, pytest.param(3000, marks=pytest.mark.soak)])
def test_no_side_file_raises_or_leads_outside_the_config_folder(config, project, examples):
    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(st.data(), st.binary(max_size=20))
    def check(data, junk):
        for folder in (config, project):
            shutil.rmtree(folder, ignore_errors=True)
        path = data.draw(st.sampled_from(stage(config, project)))
        assert Finder(config, project).choose().agent.subagents
        path.write_text(json.dumps(damage(data, json.loads(path.read_text()))))
        (project / ".git" / "HEAD").write_bytes(b"ref: refs/heads/" + junk)
        finder = Finder(config, project)
        ref = finder.choose().ref
        assert finder.machine.notices == ()
        assert ref is None or config in ref.path.resolve().parents
        assert_sound(Home("claude", config, Clock()))

    check()
