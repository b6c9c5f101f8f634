"""The main page, which shows one list under its agent's state, and the actions on that list."""

from functools import partial
from typing import TYPE_CHECKING

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.model import Agent
from taskpanel.layout.activity import activity_of, idle_words, state_lines, turn_activity
from taskpanel.layout.chrome import Hint
from taskpanel.layout.evidence import message_lines, sharing_words, summary_words
from taskpanel.layout.line import FAINT, Line, indented, span
from taskpanel.layout.listing import Filter
from taskpanel.layout.rows import NOTHING_BENEATH
from taskpanel.settings.keys import Need, Scope
from taskpanel.tasks.plain import PlainTask, Status
from taskpanel.tasks.source import ListRef
from taskpanel.text import counted
from taskpanel.ui import wording
from taskpanel.ui.board_page import AgentPage
from taskpanel.ui.browser import DetailsPane, Mode, TaskBrowser, TurnBrowser
from taskpanel.ui.menu import Option, Question
from taskpanel.ui.page import Page, Subject, side_by_side, stacked
from taskpanel.ui.panel import Panel
from taskpanel.work.review import code_span, without_mentions
from taskpanel.work.session import SessionWork

if TYPE_CHECKING:
    from taskpanel.ui.form import Edits

SIDE_BY_SIDE_FROM_WIDTH = 90
_MESSAGE_LINES = 3
_STATUSES: dict[str, Status] = {"p": "pending", "i": "in_progress", "c": "completed"}


class ListPage(Page):
    scope = Scope.LIST
    own_hints: tuple[str, ...] = ()

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._details: DetailsPane | None = None
        self._start_over(None)
        self._details_x = self._body_top = self._body_height = 0

    def _start_over(self, ref: ListRef | None) -> None:
        self._ref, self._browser = ref, TaskBrowser()
        self.search.end()
        self._turns, self._wants_turns = TurnBrowser(), False
        self._show_details(None)

    @property
    def _session_on_show(self) -> SessionWork | None:
        """Returns the session whose turns are shown in place of tasks, if there is one."""
        view = self.panel.view
        is_wanted = self._wants_turns or not view.snapshot.table.entries
        return view.session if is_wanted and view.session and view.session.turns else None

    def subject(self) -> Subject | None:
        """Returns the task or turn under the cursor, or the whole session if there is no cursor."""
        view, session = self.panel.view, self._session_on_show
        if session and self._turns.cursor is not None:
            index = self._turns.chosen(session)
            return Subject(session.turns[index].prompt.partition("\n")[0], session.of_turn(index))
        task_id = self._details.task_id if self._details else self._browser.task_id
        if not session and task_id and (entry := view.snapshot.table.get(task_id)):
            work = view.work_of(entry.task)
            return Subject(entry.task.subject, work) if work else None
        return Subject("the whole session", view.session.evidence) if view.session else None

    def draw(self, width: int, height: int) -> list[Line]:
        panel, view = self.panel, self.panel.view
        if view.choice.ref != self._ref:
            self._start_over(view.choice.ref)
        if not view.snapshot.table.entries:
            self._show_rows().drop_cursor()
        if not self.search.is_typing:
            # A change of arrangement, or a jump to a linked task, drops the query.
            self.search.query = self._browser.query
        mode = "turns" if self._wants_turns else self._browser.mode.value
        # Above the turns, a line of its own would look like one more turn.
        has_only_turns = self._session_on_show and not view.snapshot.total
        idle = idle_words(view.choice.agent, panel.context) if has_only_turns else ""
        top = [wording.list_header(panel, mode, width, idle)]
        if not view.snapshot.loaded:
            return top
        if view.choice.agent and not idle and (view.choice.agent.needs_user or not self._details):
            top += state_lines(view.choice, view.snapshot.table, width, height, panel.context)
        notices = wording.notices(panel)
        only = "" if self._browser.only is Filter.ALL else f"Only {self._browser.only.name.lower()}"
        bottom = self.foot([], width, height, notices, only, max(height - len(top) - 1, 0))
        self._body_top, self._body_height = len(top), height - len(top) - len(bottom)
        self._details_x, self.page_rows = details_column(width), max(self._body_height - 1, 1)
        if self._body_height < 1:
            return top[:height]
        if session := self._session_on_show:
            body = self._turns_body(session, width, self._body_height)
        else:
            body = list_body(panel, self._browser, self._details, width, self._body_height)
        # The hints depend on the body, and take the line that was kept for them.
        bottom = self.foot(self._hints(), width, height, notices, only, len(bottom))
        return stacked([*top, *body], bottom, height)

    def _turns_body(self, session: SessionWork, width: int, height: int) -> list[Line]:
        """Draws the session's turns, and under them the activity, last message and totals.

        The turns get half the height if they need it.
        """
        panel, choice = self.panel, self.panel.view.choice
        has_list, context = bool(panel.view.snapshot.table.entries), panel.context
        room = max(height - len(session.turns), height // 2)
        finished = () if has_list else wording.finished_line(panel, width)
        under = indented([finished] if finished else [])[:room]
        under += turn_activity(choice.agent, width, room - len(under), context)
        under += _last_message(panel, width, room - len(under))
        summary = span(summary_words(session.evidence, self.glyphs), FAINT)
        sharing = span(sharing_words(session.evidence), FAINT)
        under += indented([each for each in (summary, sharing) if each])[: room - len(under)]
        rows = self._turns.lines(session, choice.state, width, height - len(under), context)
        return [*rows, *under]

    def _hints(self) -> list[Hint]:
        """Returns the hints, the most useful first. Those that cannot be done now drop out."""
        browser, details, view = self._browser, self._details, self.panel.view
        agent, review = view.choice.agent, ["diff", "message"]
        if details:
            link = "open jump" if details.chosen_link else "next_link"
            wanted = ["close close", *[link] * details.has_links, *review]
            wanted += ["edit", "status", "assign", "blockers", "delete"]
        elif browser.is_narrowed or browser.mode is not Mode.LIST:
            wanted = ["close all tasks", "open details", *review, "edit"]
        else:
            # Esc leads from the turns back to the tasks first.
            wanted = ["respond", *(["turns tasks"] if self._wants_turns else self.own_hints)]
            wanted += ["go_to_pane"] * bool(agent and agent.needs_user)
            wanted += ["board"] * bool(wording.callers(view))
            wanted += ["undo", "open details", *review]
            if self._session_on_show:
                wanted += ["preview", "board", "lists", "history"]
            else:
                wanted += [
                    "show_all fewer" if browser.expanded else "show_all"
                ] * browser.is_cut_short
                wanted += [
                    "preview",
                    "edit",
                    "find",
                    "back",
                    "new",
                    "board",
                    "team",
                    "dependencies",
                ]
                wanted += ["lists", "history", "turns"]
        return self.hints(dict.fromkeys([*wanted, "help", "quit"]))

    def why_unmet(self, need: Need) -> str | None:
        if need is Need.DETAILS:
            return None if self._details else "The details are closed"
        browser = self._browser
        if need is Need.OWNERS:
            has_team = (
                browser.counts.owned or self.panel.view.choice.members or browser.mode is Mode.TEAM
            )
            return None if has_team else "No task has an owner"
        if need is Need.DEPENDENCIES:
            has_links = browser.counts.dependent or browser.mode is Mode.TREE
            return None if has_links else "No task depends on another"
        if need is Need.ROW and self._session_on_show:
            return None
        if need is Need.ROW and self.panel.view.snapshot.table.entries:
            return None if self._details or self._browser.shown else "No task matches"
        return super().why_unmet(Need.TASKS if need is Need.ROW else need)

    def message_start(self) -> str:
        task_id = self._details.task_id if self._details else self._browser.task_id
        entry = self.panel.view.snapshot.table.get(task_id) if task_id else None
        if (start := super().message_start()) or entry is None or self._session_on_show:
            return start
        # Only a ledger's ids are known to the agent.
        number = f" #{entry.task.id}" if self._ref and self._ref.is_writable else ""
        if entry.task.is_completed:
            return f"About task{number} ({code_span(entry.task.subject)}): "
        return f"Please do this task{number}: {without_mentions(entry.task.subject)}"

    def current_task(self) -> PlainTask | None:
        if self._session_on_show:
            return None
        if self._browser.cursor is None and not self._details:
            self._browser.select_likeliest()
        task_id = self._details.task_id if self._details else self._browser.task_id
        entry = self.panel.view.snapshot.table.get(task_id) if task_id else None
        return entry.task if entry else None

    def query_changed(self) -> None:
        self._browser.narrow(self._browser.only, self.search.query)

    def move(self, step: int) -> None:
        self.wheel(0, step)

    def turn_page(self, step: int) -> None:
        self.wheel(self._details_x, step)

    def wheel(self, x: int, step: int) -> None:
        if self._details and x >= self._details_x:
            self._details.move(step)
        else:
            self._step(step)

    async def click(self, x: int, y: int) -> None:
        browser, line = self._browser, y - self._body_top
        if not 0 <= line < self._body_height:
            return
        if self._session_on_show:
            if (index := self._turns.row_at(line)) is not None:
                was_current, self._turns.cursor = index == self._turns.cursor, index
                if was_current:
                    await self.do_open()
        elif self._details and x >= self._details_x:
            self._jump(self._details.link_at(line))
        elif (position := browser.row_at(line)) is not None:
            was_current = position == browser.cursor
            browser.select(position)
            if was_current or self._details:
                self._show_details(browser.task_id)
        elif browser.row_at(line - 1) is not None:
            browser.expanded = True

    async def do_open(self) -> None:
        if session := self._session_on_show:
            await self.app.push_screen(AgentPage(self, session, self._turns.chosen(session)))
        elif self._details is None:
            self._show_details(task.id if (task := self.current_task()) else None)
        elif link := self._details.chosen_link:
            self._jump(link)
        else:
            self._show_rows()

    def do_close(self) -> None:
        browser = self._browser
        if self._wants_turns:
            self._turns, self._wants_turns = TurnBrowser(), False
        elif self._details:
            self._show_rows()
        elif browser.is_narrowed or browser.mode is not Mode.LIST:
            browser.narrow(Filter.ALL, "")
        else:
            self.clear()

    def clear(self) -> None:
        """Dismiss the notices and hide the cursor. Esc does this when nothing is left to close."""
        memory, view = self.panel.memory, self.panel.view
        if self._browser.cursor is None and self._turns.cursor is None:
            memory.has_dismissed_left_behind |= bool(view.left_behind)
            self.panel.follower.dismiss_list()
        memory.dismissed_loss, self.panel.advice = view.snapshot.departure, None
        self._browser.drop_cursor()
        self._turns.cursor = None

    def do_next_task(self) -> None:
        self._step(1)

    def do_previous_task(self) -> None:
        self._step(-1)

    def do_next_link(self, step: int = 1) -> None:
        if self._details:
            self._details.next_link(step)

    def do_previous_link(self) -> None:
        self.do_next_link(-1)

    def do_show_all(self) -> None:
        self._browser.toggle_expanded()

    async def do_find(self) -> None:
        await super().do_find()
        self._show_rows().narrow(self._browser.only, self._browser.query)

    def do_filter(self) -> None:
        self._show_rows().narrow(self._browser.only.next(), self._browser.query)

    def do_team(self) -> None:
        self._show_rows().toggle_mode(Mode.TEAM)

    def do_dependencies(self) -> None:
        self._show_rows().toggle_mode(Mode.TREE)

    def do_turns(self) -> None:
        wants_turns = not self._wants_turns
        self._show_rows()
        self._turns, self._wants_turns = TurnBrowser(), wants_turns

    def do_keep(self) -> None:
        self.panel.follower.toggle_keep()

    def do_back(self) -> None:
        self.panel.follower.go_back()

    def on_unmount(self) -> None:
        self._show_rows()

    def _step(self, step: int) -> None:
        if self._session_on_show:
            self._turns.move(step)
            return
        self._browser.move(step)
        if self._details and self._browser.task_id:
            self._show_details(self._browser.task_id)

    def _jump(self, task_id: str | None) -> None:
        if task_id:
            self._browser.jump_to(task_id)
            self._show_details(task_id)

    def _show_details(self, task_id: str | None) -> None:
        if self._details and self._details.task_id != task_id:
            self._details = None
        if task_id and not self._details:
            self._details = DetailsPane(self.panel, task_id)

    def _show_rows(self) -> TaskBrowser:
        self._show_details(None)
        self._wants_turns = False
        return self._browser

    # The actions below write. Each fixes its list and task when the key is pressed, so that a
    # change of list cannot redirect the save.

    async def do_new(self) -> None:
        await self._form("New task", None, "subject", "description")

    async def do_edit(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Edit task {task.id}", task, "subject", "description")

    async def do_assign(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Assign {task.id} {task.subject}", task, "owner")

    async def do_blockers(self) -> None:
        if task := self._task_or_complaint():
            await self._form(f"Task {task.id} is blocked by", task, "blockers")

    async def do_status(self) -> None:
        if task := self._task_or_complaint():
            edits = self._edits()

            def set_to(status: Status) -> None:
                edits.make(lambda: edits.editor.update(task, status=status))

            options: list[Option] = [
                (key, status.replace("_", " "), partial(set_to, status))
                for key, status in _STATUSES.items()
            ]
            cursor = list(_STATUSES.values()).index(task.status)
            await self._ask(f"Status of {task.id} {task.subject}", options, cursor)

    async def do_delete(self) -> None:
        if task := self._task_or_complaint():
            outcome = "history keeps it" if self.panel.history else "history is off"
            options: list[Option] = [
                ("n", "keep it", lambda: None),
                ("y", f"delete; {outcome}", partial(self._edits().delete, task)),
            ]
            await self._ask(f"Delete {task.id} {task.subject}?", options)

    def do_undo(self) -> None:
        self._edits().undo()

    def do_carry(self) -> None:
        if left := self.panel.view.left_behind:
            edits, memory = self._edits(), self.panel.memory

            def report(count: int) -> str:
                memory.has_dismissed_left_behind = True
                return f"Carried over {counted(count, 'task')}"

            edits.make(lambda: edits.editor.carry_from(left.ref), lambda e: report(len(e.ids)))

    def _task_or_complaint(self) -> PlainTask | None:
        if (task := self.current_task()) is None:
            self.panel.complain("The cursor is on no task")
        return task

    def _edits(self) -> "Edits":
        # What writes loads at the first edit, and not at start-up.
        from taskpanel.ui.form import Edits

        return Edits(self.panel)

    async def _ask(self, heading: str, options: list[Option], cursor: int = 0) -> None:
        question = Question(self.panel, heading, options)
        question.scroller.cursor = cursor
        await self.app.push_screen(question)

    async def _form(self, heading: str, task: PlainTask | None, *fields: str) -> None:
        from taskpanel.ui.form import Draft, Form

        await self.app.push_screen(Form(self.panel, heading, Draft(self._edits(), task, fields)))


class VisitPage(ListPage):
    """An agent's list, opened from the board. Closing it brings back the earlier list."""

    own_hints = ("close board",)

    def __init__(self, panel: Panel, agent: Agent) -> None:
        super().__init__(panel)
        before = panel.view.choice
        is_picked = before.found_by is FoundBy.BROWSED and not panel.opening.on_board
        self._returns_to = before.ref if is_picked else None
        self._stale = None if any(each.id == agent.id for each in before.agents) else before
        if agent.state == "gone":
            panel.follower.browse(agent.list.ref)
        else:
            panel.follower.browse_agent(agent)

    def draw(self, width: int, height: int) -> list[Line]:
        return [] if self.panel.view.choice is self._stale else super().draw(width, height)

    def clear(self) -> None:
        self.panel.follower.browse(self._returns_to)
        self.close()

    def do_board(self) -> None:
        self.clear()

    def do_back(self) -> None:
        self.clear()


class GuestPage(ListPage):
    """An agent's list, opened from the board of another machine. Closing it ends this panel."""

    own_hints = ("close board",)

    def clear(self) -> None:
        self.panel.quit()

    do_board = clear


def details_column(width: int) -> int:
    """Return the column at which the details begin. At 0, they replace the list."""
    return width * 2 // 5 if width >= SIDE_BY_SIDE_FROM_WIDTH else 0


def list_body(
    panel: Panel, browser: TaskBrowser, details: DetailsPane | None, width: int, height: int
) -> list[Line]:
    view, context = panel.view, panel.context
    if not view.snapshot.table.entries:
        apart = activity_of(
            view.choice, view.snapshot.table, width, (height + 1) // 2, context
        ).apart
        return [*apart, *wording.empty_screen(panel, width, height - len(apart))]
    if details is None:
        return _rows(panel, browser, width, height)
    if not (left := details_column(width)):
        # The cursor still moves among the rows that the details hide.
        browser.arrange(view, width, height, context)
        browser.lines(width, height, context, NOTHING_BENEATH)
        return details.lines(width, height)
    rows, beside = _rows(panel, browser, left, height), details.lines(width - left - 1, height)
    return side_by_side(rows, left, beside, height, panel.glyphs)


def _rows(panel: Panel, browser: TaskBrowser, width: int, height: int) -> list[Line]:
    view, context = panel.view, panel.context
    count = browser.arrange(view, width, height, context)
    # Activity lines come and go, so they must never be what makes the list change its order.
    room = height - count if count <= height else (height - 1) // 3
    beneath, apart = activity_of(view.choice, view.snapshot.table, width, room, context)
    taken = len(apart) + sum(map(len, beneath.values()))
    message = _last_message(panel, width, room - taken if count <= height else min(room - taken, 1))
    return [
        *browser.lines(width, height - taken - len(message), context, beneath),
        *apart,
        *message,
    ]


def _last_message(panel: Panel, width: int, room: int) -> list[Line]:
    """Quotes what the agent said when it last stopped, in at most `room` lines."""
    agent, session = panel.view.choice.agent, panel.view.session
    if agent:
        message = agent.last_message if agent.state == "idle" else None
    else:
        message = session.evidence.message if session else None
    most = min(room, _MESSAGE_LINES)
    return message_lines(message, width, most, panel.glyphs) if message and most > 0 else []
