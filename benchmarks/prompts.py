"""Claude Code's own permission prompt beside the panel's line for it, each in a pty."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measures import watch_for
from benchmarks.scripted_model import Call, ScriptedModel
from benchmarks.stage import PANE, scratch_environment
from tests.support.terminal import TASKPANEL, Terminal

_PROMPT = "Do you want to proceed"


def after_the_prompt_ms(scratch: Path, agent: str, count: int) -> list[float]:
    """How much later the panel says "Needs you". `agent` is a shell command."""
    home = scratch / "prompts"
    (project := home / "project").mkdir(parents=True)
    (config := home / ".claude").mkdir()
    # What it would ask at a first start.
    answers = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    answers["projects"] = {str(project): {"hasTrustDialogAccepted": True}}
    (config / ".claude.json").write_text(json.dumps(answers))
    samples = []
    with ScriptedModel(_calls(count)) as model:
        environment = scratch_environment(home) | model.environment
        with (
            Terminal([TASKPANEL], PANE, environment, project) as panel,
            Terminal(["sh", "-c", agent], PANE, environment, project) as own,
        ):
            for _ in range(count):
                asked = own.shows(_PROMPT)
                samples.append((panel.shows("Needs you") - asked) * 1000)
                watch_for(own, 0.7)
                own.type("\r")
                own.until(lambda: _PROMPT not in own.text)
                panel.until(lambda: "Needs you" not in panel.text)
    return samples


def _calls(count: int) -> Iterator[Call]:
    for number in range(count):
        time.sleep(1)
        yield "Bash", {"command": f"touch file-{number}"}
