from pathlib import Path

from taskpanel.agents.lists.choice import STAY_SECONDS, Request, resolve
from taskpanel.agents.model import Agent, KnownList
from taskpanel.tasks.source import ListRef

HERE = Path("/shop")


def agent(name, updated, state="working"):
    known = KnownList(ListRef(name, Path("/tasks") / name), updated)
    return Agent(
        name, "claude", HERE, HERE, known, updated=updated, state=state, has_used_list=True
    )


def test_the_panel_leaves_a_quiet_agent_for_a_busy_one_unless_it_needs_the_user():
    request, now = Request(HERE, HERE), 100 + 2 * STAY_SECONDS
    first = resolve(request, [agent("a", 100)], [], None, 100)
    for state, shown in (("idle", "b"), ("waiting", "a")):
        agents = [agent("a", 100, state), agent("b", now)]
        assert resolve(request, agents, [], first, now).agent.id == shown


def test_beside_leaves_its_unused_list_for_the_file_that_its_agent_ticks():
    given, plan = (
        ListRef("given", Path("/tasks/given")),
        KnownList(ListRef.of_file("/shop/TODO.md")),
    )
    request = Request(HERE, HERE, given, "given", under_pid=7)
    ticking = agent("a", 100)._replace(pid=7, list=plan, plan_files=(plan,))
    assert resolve(request, [ticking], [KnownList(given)], None, 100).ref == plan.ref
    assert resolve(request, [ticking], [KnownList(given, 90)], None, 100).ref == given
