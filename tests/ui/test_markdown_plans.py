"""The panel on a plan in Markdown."""

from tests.support.panel import open_panel
from tests.support.ticking import TickingAgent


def long_plan(done):
    return "".join(
        (f"\n## Phase {number // 30 + 1}\n" if number % 30 == 0 else "")
        + f"- [{'x' if number < done else ' '}] T{number + 1:03} Lay brick {number + 1}\n"
        for number in range(150)
    )


async def test_a_long_plan_opens_at_its_first_open_task_and_follows_the_ticks(config, tmp_path):
    plan = tmp_path / "TODO.md"
    plan.write_text(long_plan(done=70))
    async with open_panel(config, None, file=plan) as panel:
        assert "70/150" in panel.lines[0]
        assert panel.lines[1] == " Phase 3  10/30"
        assert "T071" in panel.text
        assert "69-76 of 150" in panel.text
        plan.write_text(long_plan(done=100))
        await panel.shows("Phase 4  10/30")
        await panel.press("down")
        assert "T101" in panel.current
        await panel.press("/", *"brick 15", "enter")
        assert "T150" in panel.text


async def test_a_missing_file_is_waited_for_and_a_finished_one_is_left_alone(config, tmp_path):
    plan = tmp_path / "specs" / "shed" / "tasks.md"
    async with open_panel(config, None, file=plan, reset=True) as panel:
        assert "Waiting for tasks" in panel.text
        assert "No list?" not in panel.text
        plan.parent.mkdir(parents=True)
        plan.write_text("- [x] Dig\n")
        await panel.shows_in_time("Dig")
        assert "shed/tasks.md" in panel.lines[0]
        assert "read-only" not in panel.lines[0]
        panel.advance(60)
        await panel.press("n")
        assert "This list is read-only" in panel.text
        assert "Clearing" not in panel.text
        assert plan.read_text() == "- [x] Dig\n"


async def test_a_bare_panel_finds_the_plan_and_does_not_guess_the_next_box(config):
    agent = TickingAgent(config, config.parent / "shop")
    (agent.cwd / "TODO.md").write_text("- [ ] Dig\n- [ ] Pour\n")
    async with open_panel(config, None) as panel:
        agent.tick("TODO.md", "Dig")
        await panel.shows_in_time("1/2")
        assert "○ 2 Pour" in panel.text
        assert "Working" in panel.text


async def test_a_tick_shows_the_work_since_the_tick_before(config):
    agent = TickingAgent(config, config.parent / "shop", seconds_ago=60)
    subjects = ("Dig", "Pour", "Tile", "Seal", "Paint")
    plan = "".join(f"- [ ] {subject}\n" for subject in subjects)
    (agent.cwd / "TODO.md").write_text(f"{plan}- [x] Buy the land\n")
    agent.write("hole.py", "a\nb\n")
    agent.run("pytest", "3 passed in 0.1s")
    agent.tick("TODO.md", "Dig")
    agent.write("floor.py", "a\nb\nc\n")
    agent.tick("TODO.md", "Pour", "Tile")
    agent.tick("TODO.md", "Seal")
    agent.write("wall.py", "a\n")
    async with open_panel(config, None, size=(80, 14)) as panel:
        await panel.shows("+3")
        facts = {
            subject: " ".join(line.partition(subject)[2].split())
            for subject in (*subjects, "Buy the land")
            for line in panel.lines
            if subject in line
        }
    assert facts.pop("Dig") == "+2 −0 3 tests pass"
    assert facts.pop("Paint") == facts.pop("Buy the land") == ""
    assert facts == dict.fromkeys(("Pour", "Tile", "Seal"), "+3 −0 not checked")


async def test_the_board_marks_the_box_whose_check_fails(config):
    agent = TickingAgent(config, config.parent / "shop", seconds_ago=60)
    (agent.cwd / "TODO.md").write_text("- [ ] Dig\n- [ ] Pour\n")
    agent.write("hole.py", "a\n")
    agent.run("pytest | tail -1", "1 failed in 0.1s")
    agent.tick("TODO.md", "Dig")
    async with open_panel(config, None, size=(160, 14)) as panel:
        await panel.press("A")
        await panel.shows_in_time("✗ pytest  2 files")
        await panel.shows_in_time("1 Dig")
        assert any(
            "1 Dig" in line and "✗ pytest" in line.partition("Dig")[2] for line in panel.lines
        )


async def test_a_plans_own_labels_replace_our_numbers_on_screen_only(config, tmp_path):
    plan = tmp_path / "tasks.md"
    plan.write_text("- [ ] T002 Dig\n- [ ] 1.2 Pour\n- [ ] 3 coats of paint\n", "utf-8")
    async with open_panel(config, None, file=plan) as panel:
        assert panel.lines[1:4] == [" ○ T002 Dig", " ○ 1.2  Pour", " ○      3 coats of paint"]
        assert panel.view.snapshot.table.get("1").task.subject == "T002 Dig"
        await panel.press("enter")
        assert "Task T002, ready" in panel.text
