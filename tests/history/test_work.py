from tests.support.agent_files import session_id
from tests.support.conversations import Conversation
from tests.support.observations import spent


def outputs(history):
    return [each.evidence.tokens.output for each in history.tasks(1)]


def test_a_reply_of_several_lines_counts_once_with_its_greatest_output(history, talk, caught_up):
    talk.create(1).update(1, "in_progress")
    for output in (9, 159, 9):
        talk.reply(key="one", output=output)
        caught_up()
    talk.reply(model="<synthetic>")
    caught_up()
    assert history.tasks(1)[0].evidence.tokens == (10, 159, 2000, 3)


def test_a_reply_in_the_leads_transcript_and_in_a_subagents_counts_once(history, talk, caught_up):
    helper = talk.create(1).update(1, "in_progress").subagent("a")
    helper.reply(key=talk.reply(output=9), output=159)
    caught_up()
    assert outputs(history) == [159]


def test_overlapping_tasks_share_a_figure_and_a_total_has_it_once(history, talk, caught_up):
    talk.create(1).create(2).create(3).update(1, "in_progress").work(2, 1, "a.py")
    talk.update(1, "completed").work(3, 1)
    caught_up()
    found = [each.evidence for each in history.tasks(1)]
    assert [each.is_shared for each in found] == [True, True, False]
    [whole] = history.details(history.runs())
    assert (outputs(history), whole.evidence.tokens.output) == ([400, 200, 100], 500)


def test_a_subagents_work_is_its_own_tasks_or_else_its_leads(history, talk, caught_up):
    helper = talk.create(1).update(1, "in_progress").subagent("a")
    helper.edit("for-lead.py").create(2).work(2, 1, "own.py")
    talk.wait(2).update(1, "completed")
    caught_up()
    assert spent(history) == [(2.02, ["for-lead.py"], 4), (1, ["own.py"], 2)]
    assert not any(each.evidence.is_shared for each in history.tasks(1))


def test_a_subagents_own_plan_is_a_run_and_its_work_counts_there_only(history, talk, caught_up):
    helper = talk.todos(("Lead", "in_progress")).subagent("a")
    helper.todos(("Own", "in_progress")).edit("own.py").todos(("Own", "completed"))
    assert caught_up() == [("open", ["Lead"]), ("completed", ["Own"])]
    assert (spent(history, 1), spent(history, 2)) == ([(None, [], 1)], [(0.04, ["own.py"], 2)])


def test_teammates_share_one_run_and_each_has_their_own_work(history, talk, caught_up):
    talk.fields["teamName"] = "Auth Team"
    talk.create(1).create(2).create(3).update(1, "in_progress")
    talk.update(3, "in_progress", owner="bob")
    alice = talk.subagent("a", name="alice", teamName="Auth Team").edit("idle.py")
    alice.update(2, "in_progress", also=["owner"]).edit("alice.py").update(2, "completed")
    pane = {"teamName": "Auth Team", "agentName": "bob"}
    bob = Conversation(talk.config, talk.cwd, talk.at, session_id(2), **pane)
    bob.branch = "bobs-worktree"
    talk.edit("lead.py").update(1, "completed")
    bob.wait(1).edit("bob.py").update(3, "completed")
    assert caught_up() == [("completed", ["Task 1", "Task 2", "Task 3"])]
    assert [files for _, files, _ in spent(history)] == [["lead.py"], ["alice.py"], ["bob.py"]]
    assert [each.task.owner for each in history.tasks(1)] == [None, "alice", "bob"]
    assert (history.run(1).origin.name, history.run(1).origin.branch) == ("auth-team", "main")


def test_a_tasks_work_grows_with_its_transcript(history, talk, caught_up):
    talk.create(1).update(1, "in_progress").edit("a.py")
    caught_up()
    talk.edit("b.py")
    caught_up()
    work = history.evidence_of(1, "1")
    assert (len(work.files), work.tokens.output, work.is_shared) == (2, 200, False)
