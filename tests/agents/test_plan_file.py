"""A Markdown file as a list: its ids, and what happens while it is saved or replaced."""

import pytest

from taskpanel.agents.transcripts.markdown_plans import PlanFile


class Saved:
    def __init__(self, path):
        self.path, self.source = path, PlanFile(path)

    def read(self):
        return self.source.read(self.source.names())

    def save(self, *lines):
        scratch = self.path.with_suffix(".tmp")
        scratch.write_text("\n".join(lines))
        scratch.replace(self.path)
        return self.read()

    @property
    def ids(self):
        return [task.id for task in self.source.tasks]


@pytest.fixture
def plan(tmp_path):
    return Saved(tmp_path / "TODO.md")


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        (["- [ ] 1.2 Pour", "- [ ] New", "- [x] 1.1 Dig"], ["2", "3", "1"]),
        (["- [ ] 1.1 Measure", "- [ ] 1.2 Dig", "- [ ] 1.3 Pour"], ["3", "1", "2"]),
        (["- [x] 1.1 Dig (done by hand)", "- [ ] 1.2 Pour"], ["1", "2"]),
        (["## Later", "- [ ] 1.2 Pour"], ["2"]),
    ],
    ids=["moved", "renumbered", "reworded", "in another section"],
)
def test_a_task_keeps_its_id(plan, after, ids):
    plan.save("- [ ] 1.1 Dig", "- [ ] 1.2 Pour")
    plan.save(*after)
    assert plan.ids == ids


def test_a_step_keeps_its_id_when_a_later_section_repeats_it(plan):
    door = ["## Door", "- [x] Write the test"]
    plan.save(*door)
    plan.save(*door, "## Roof", "- [ ] Write the test")
    assert plan.ids == ["1", "2"]


def test_tasks_get_their_ids_back_after_a_change_of_branch(plan):
    plan.save("- [ ] Dig", "- [ ] Pour")
    assert plan.save("- [ ] Paint").gone == ["1", "2"]
    plan.save("- [ ] Pour", "- [ ] Dig")
    assert plan.ids == ["2", "1"]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_text(""), "has no tasks now"),
        (lambda path: path.unlink(), "is gone"),
        (lambda path: path.write_text("- [ ] a\n" * 1001), "at most 1,000"),
        (lambda path: path.write_bytes(b"- [ ] caf\xe9"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_used_keeps_its_tasks_and_says_why(plan, damage, reason):
    plan.save("- [ ] Dig")
    damage(plan.path)
    assert plan.read().gone == []
    assert reason in plan.source.problems["TODO.md"]
    assert [each.task.status for each in plan.save("- [x] Dig").seen] == ["completed"]
    assert (plan.ids, plan.source.problems) == (["1"], {})
