"""The panel and history say the same of every task, turn and session."""

import json
import random
from math import nextafter

import pytest

from taskpanel.agents import registry
from taskpanel.cli import main
from taskpanel.history.archive import History
from taskpanel.history.importing import catch_up
from taskpanel.settings.model import Settings
from taskpanel.tasks.source import ListRef
from taskpanel.work.reading import WorkReaders, find_sessions
from tests.support.agent_files import session_id
from tests.support.codex import NEW, Rollout
from tests.support.conversations import Conversation
from tests.support.platforms import native
from tests.support.waiting import FakeClock

STATUSES = "pending", "in_progress", "in_progress", "completed"
COMMANDS = (
    ("pytest", "10 passed in 0.1s"),
    ("pytest", "2 failed, 8 passed in 0.1s", True),
    ("pytest tests/a.py", "1 passed in 0.1s"),
    ("pytest | wc -l", "3"),
    ("ruff check", "All checks passed!"),
    ("ruff check", "Found 1 error.", True),
    ("sed -i s/a/b/ a.py", ""),
    ("ls", ""),
)


class Play:
    """Plays one random session, in which the agents take turns on one clock."""

    def __init__(self, seed, kind, config, cwd):
        self.random, self.kind, self.cwd = random.Random(seed), kind, cwd
        team = {"teamName": "crew"} if kind == "team" else {}
        self.lead = Conversation(config, cwd, 100.0, **team)
        self.agents, self.names, self.at = [self.lead], [], self.lead.at
        self.tasks, self.plans, self.count = 0, {}, 0
        self.file = cwd / "TODO.md"
        self.file.write_text("".join(f"- [ ] Box {n}\n" for n in range(40)))

    def step(self):
        agent = self.random.choice([self.lead, *self.agents])
        agent.at = self.at + self.random.choice([0, 0, 1, 20])
        self.count += 1
        acts = [self.edit, self.run, self.keep_list] * 4 + [self.commit, self.delegate]
        self.random.choice(acts)(agent)
        self.at = max(each.at for each in self.agents)

    def edit(self, agent):
        name = self.random.choice(["a.py", "b.py", "c.py", "notes.md"])
        agent.writes(name, "x\n" * self.random.randint(1, 5))

    def run(self, agent):
        agent.runs(*self.random.choice(COMMANDS))

    def commit(self, agent):
        agent.runs("git commit -m x", f"[main {self.count:07}] x")

    def delegate(self, _):
        self.lead.at, meta = max(self.at, self.lead.at), {}
        self.lead.call("Agent", {"description": "Help"}, {})
        if self.kind == "team" and self.random.random() < 0.6:
            self.names.append(f"mate{self.count}")
            meta = {"name": self.names[-1], "teamName": "crew"}
        self.agents.append(self.lead.subagent(f"a{self.count}", **meta))

    def keep_list(self, agent):
        if self.kind == "markdown":
            self.tick(agent)
        elif self.kind == "plan":
            self.replan(agent)
        elif self.tasks < 2 or self.random.random() < 0.25:
            self.tasks += 1
            agent.create(self.tasks)
        else:
            # The first task stays open, so that all are in one run.
            task = self.random.randint(2, self.tasks)
            owner = {"owner": self.random.choice(self.names)} if self.names else {}
            given = owner if self.random.random() < 0.4 else {}
            agent.update(task, self.random.choice(STATUSES), **given)

    def replan(self, agent):
        plan = self.plans.setdefault(agent.path.name, {f"Last {self.count}": "pending"})
        steps = list(plan)[1:]
        if not steps or self.random.random() < 0.3:
            plan[f"Step {self.count}"] = "in_progress"
        elif self.random.random() < 0.15:
            del plan[self.random.choice(steps)]
        else:
            plan[self.random.choice(steps)] = self.random.choice(STATUSES)
        agent.todos(*plan.items())

    def tick(self, agent):
        box, self.tasks = f"Box {self.tasks}", self.tasks + 1
        self.file.write_text(self.file.read_text().replace(f"[ ] {box}\n", f"[x] {box}\n"))
        hunk = {"oldStart": 1, "oldLines": 1, "newStart": self.tasks, "newLines": 1}
        patch = [hunk | {"lines": [f"-- [ ] {box}", f"+- [x] {box}"]}]
        path = str(self.file)
        agent.call("Edit", {"file_path": path}, {"filePath": path, "structuredPatch": patch})

    def end_turn(self):
        self.lead.at = self.at
        self.at = self.lead.ends_turn().at

    def prompt(self):
        self.at = self.lead.wait(30).prompts().at

    def fork(self):
        self.lead = self.lead.wait(1).fork(session_id(2))
        self.agents = [self.lead]


def counts(evidence):
    return evidence.files, evidence.added, evidence.removed, evidence.commits


def verdict(evidence):
    record = evidence.as_json() | {"waited": round(evidence.waited, 2)}
    return record, evidence.failing, [each.id for each in evidence.checks], counts(evidence)


class Both:
    """Follows a session as the panel does, and imports it as history does, a little at a time."""

    def __init__(self, session):
        self.clock = FakeClock(epoch=10.0)
        log = find_sessions(session, registry.homes(Settings()))[session]
        self.reader, self.history = WorkReaders(Settings(), clock=self.clock).reader(log), History()

    def read(self):
        list(self.reader.read())
        return self.reader.work

    def assert_sessions_agree(self):
        live = self.read()
        assert catch_up(self.history, Settings())
        assert verdict(live.evidence) == verdict(self.history.session(live.session_id).evidence)
        began, turn = nextafter(live.turns[-1].started, 0), live.of_turn(len(live.turns) - 1)
        with self.history.work() as work:
            past = work.with_evidence(self.history.session(live.session_id), began)
        assert (counts(turn), turn.tokens) == (counts(past.evidence), past.evidence.tokens)
        if past.evidence.check != "unclear" and not live.evidence.failing:
            assert turn.check in (past.evidence.check, None)

    def assert_tasks_agree(self, ref):
        live, compared = self.read(), 0
        [run] = [
            each
            for each in self.history.runs()
            if ref or each.origin.restorable or each.origin.name == live.session_id
        ] or [None]
        for past in self.history.tasks(run.id) if run else ():
            own = live.of_task(past.task, ref)
            if own is None:
                assert not past.evidence.sources
                continue
            assert verdict(own) == verdict(past.evidence), past.task.subject
            assert (own.tokens, own.is_shared) == (past.evidence.tokens, past.evidence.is_shared)
            assert [each[2:4] for each in own.sources] == [e[2:4] for e in past.evidence.sources]
            compared += bool(own.files)
        return compared


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr(History, "prune", lambda _: None)
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.mark.parametrize("kind", ["ledger", "team", "plan", "markdown"])
@pytest.mark.parametrize("seed", range(4))
def test_a_random_session_has_the_same_evidence_live_and_in_history(config, shop, kind, seed):
    play = Play(f"{kind} {seed}", kind, config, shop)
    both, compared = Both(play.lead.session), 0
    for _ in range(5):
        for _ in range(18):
            play.step()
            both.read()
        play.end_turn()
        both.assert_sessions_agree()
        compared += both.assert_tasks_agree(
            ListRef.of_file(play.file) if kind == "markdown" else None
        )
        play.prompt()
    assert compared
    play.fork()
    fork = Both(play.lead.session)
    for _ in range(2):
        play.prompt()
        for _ in range(10):
            play.step()
        play.end_turn()
        fork.assert_sessions_agree()


def test_a_codex_subagents_edit_after_its_leads_pass_counts_everywhere(home, capsys):
    def items(rollout, at, item):
        rollout.now = at
        rollout.add("item_completed", item=item | {"id": f"item{at}", "status": "completed"})
        lines = rollout.path.read_text().splitlines(keepends=True)
        lines[-1] = lines[-1].replace("response_item", "event_msg")
        rollout.path.write_text("".join(lines))

    def plan(status):
        steps = json.dumps({"plan": [{"step": "Mend it", "status": status}]})
        lead.script(f"await tools.update_plan({steps});")

    def printed(*words):
        assert not main(list(words))
        return capsys.readouterr().out

    lead = Rollout(home / ".codex", NEW, "lead").play()
    helper = Rollout(home / ".codex", NEW, "subagent").play()
    lead.now += 100
    plan("in_progress")
    run = {"command": ["bash", "-lc", "pytest"], "aggregated_output": "3 passed in 0.1s"}
    items(lead, lead.now, {"type": "CommandExecution", "exit_code": 0, **run})
    change = {"type": "update", "unified_diff": "@@ -1 +1 @@\n-old\n+new\n"}
    items(helper, lead.now, {"type": "FileChange", "changes": {"/projects/site/late.py": change}})
    lead.now = helper.now
    plan("completed")
    [run] = (
        r for r in json.loads(printed("history", "--json"))["runs"] if r["total"] == r["done"] == 1
    )
    [task] = run["tasks"]
    assert (task["check"], task["files"]) == ("none", [native("/projects/site/late.py")])
    live = Both(lead.id).read()
    assert live.evidence.check == "none"
    assert live.of_task(History().tasks(run["id"])[0].task).files == (
        native("/projects/site/late.py"),
    )
    of_run = printed("diff", "--run", str(run["id"]), "--task", "1")
    assert "-old\n+new" in of_run
    assert printed("diff", "--session", lead.id, "--task", "1") == of_run
