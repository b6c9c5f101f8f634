"""The main page, which shows one list under its agent's state, and the actions on that list."""

from collections.abc import Callable
from functools import partial, partialmethod

from taskpanel.agents.lists.choice import FoundBy
from taskpanel.agents.model import Agent
from taskpanel.layout import activity
from taskpanel.layout.chrome import Hint
from taskpanel.layout.evidence import sharing_words, summary_words
from taskpanel.layout.line import Line, indented, span
from taskpanel.layout.listing import Filter
from taskpanel.layout.styles import FAINT
from taskpanel.settings.keys import GROUPS, Need, Scope
from taskpanel.store.view import Phase
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.source import ListRef
from taskpanel.text import clean
from taskpanel.ui import wording
from taskpanel.ui.board_page import AgentPage
from taskpanel.ui.browser import DetailsPane, Mode, TaskBrowser, TurnBrowser
from taskpanel.ui.page import Page, Subject, side_by_side, stacked
from taskpanel.ui.panel import Panel
from taskpanel.work.review import code_span

SIDE_BY_SIDE_FROM_WIDTH = 90
_MESSAGE_LINES = 3
_EDIT_HINTS = ("edit", "status", "assign", "blockers", "delete")
_TURN_HINTS = ("preview", "board", "lists", "history")
_TASK_HINTS = ("preview", "edit", "find", "back", "new", "team", "dependencies", *_TURN_HINTS)


class ListPage(Page):
    scope = Scope.LIST
    is_from_board = False

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._details: DetailsPane | None = None
        self._start_over(None)
        self._details_x = self._body_top = self._body_height = 0

    def _start_over(self, ref: ListRef | None) -> None:
        self._ref, self._browser, self._details = ref, TaskBrowser(), None
        self._turns = TurnBrowser(self.panel)
        self.search.end()

    @property
    def _shown_task(self) -> PlainTask | None:
        """The task whose details are open, or else the one under the cursor."""
        task_id = self._details.task_id if self._details else self._browser.task_id
        entry = self.panel.view.snapshot.table.get(task_id) if task_id else None
        return entry.task if entry and not self._turns.session else None

    def subject(self) -> Subject | None:
        """Returns the task or turn under the cursor, or the whole session if there is no cursor."""
        view, session = self.panel.view, self._turns.session
        if session and self._turns.cursor is not None:
            index = self._turns.chosen
            return Subject(session.turns[index].prompt.partition("\n")[0], session.of_turn(index))
        if task := self._shown_task:
            return Subject(task.subject, work) if (work := view.work_of(task)) else None
        return Subject("the whole session", view.session.evidence) if view.session else None

    def draw(self, width: int, height: int) -> list[Line]:
        panel, view, table = self.panel, self.panel.view, self.panel.view.snapshot.table
        if view.choice.ref != self._ref:
            self._start_over(view.choice.ref)
        if not table.entries:
            self._show_rows().drop_cursor()
        if not self.search.is_typing:
            # A change of arrangement, or a jump to a linked task, drops the query.
            self.search.query = self._browser.query
        mode = "turns" if self._turns.is_wanted else self._browser.mode.value
        # Above the turns, a line of its own would look like one more turn.
        has_only_turns = self._turns.session and not view.snapshot.total
        idle = activity.idle_words(view.choice.agent, panel.context) if has_only_turns else ""
        top = [wording.list_header(panel, mode, width, idle)]
        if not view.snapshot.loaded:
            return top
        if view.choice.agent and not idle and (view.choice.agent.needs_user or not self._details):
            top += activity.state_lines(view.choice, table, width, height, panel.context)
        notices = wording.notices(panel)
        only = "" if self._browser.only is Filter.ALL else f"Only {self._browser.only.name.lower()}"
        bottom = self.foot([], width, height, notices, only, max(height - len(top) - 1, 0))
        self._body_top, self._body_height = len(top), height - len(top) - len(bottom)
        # At column 0, the details replace the list.
        self._details_x = width * 2 // 5 if width >= SIDE_BY_SIDE_FROM_WIDTH else 0
        self.page_rows = max(self._body_height - 1, 1)
        if self._body_height < 1:
            return top[:height]
        draw_body = self._turns_body if self._turns.session else self._tasks_body
        body = draw_body(width, self._body_height)
        # The hints depend on the body, and take the line that was kept for them.
        bottom = self.foot(self._hints(), width, height, notices, only, len(bottom))
        return stacked([*top, *body], bottom, height)

    def _tasks_body(self, width: int, height: int) -> list[Line]:
        panel, choice, table = self.panel, self.panel.view.choice, self.panel.view.snapshot.table
        if not table.entries:
            _, apart = activity.activity_of(choice, table, width, (height + 1) // 2, panel.context)
            return [*apart, *wording.empty_screen(panel, width, height - len(apart))]
        if self._details is None:
            return self._rows(width, height)
        # The rows are laid out even where the details hide them, as the cursor moves among them.
        left = self._details_x
        rows = self._rows(left or width, height)
        details = self._details.lines(width - left - bool(left), height)
        return side_by_side(rows, left, details, height, self.glyphs) if left else details

    def _rows(self, width: int, height: int) -> list[Line]:
        view, table, context = self.panel.view, self.panel.view.snapshot.table, self.panel.context
        count = self._browser.arrange(view, width, height, context)
        # Activity lines come and go, so they must never be what makes the list change its order.
        room = height - count if count <= height else (height - 1) // 3
        beneath, apart = activity.activity_of(view.choice, table, width, room, context)
        taken = len(apart) + sum(map(len, beneath.values()))
        room = room - taken if count <= height else min(room - taken, 1)
        message = self._last_message(width, room)
        rows = self._browser.lines(width, height - taken - len(message), context, beneath)
        return [*rows, *apart, *message]

    def _turns_body(self, width: int, height: int) -> list[Line]:
        """Draws the turns, which may take half the height, above the activity and totals."""
        panel, session = self.panel, self._turns.session
        assert session
        room = max(height - len(session.turns), height // 2)
        finished = () if panel.view.snapshot.table.entries else wording.finished_line(panel, width)
        under = indented([finished] if finished else [])[:room]
        under += activity.turn_activity(self.agent, width, room - len(under), panel.context)
        under += self._last_message(width, room - len(under))
        summary = span(summary_words(session.evidence, self.glyphs), FAINT)
        sharing = span(sharing_words(session.evidence), FAINT)
        under += indented([each for each in (summary, sharing) if each])[: room - len(under)]
        return self._turns.lines(width, height - len(under)) + under

    def _last_message(self, width: int, room: int) -> list[Line]:
        """Quotes what the agent said when it last stopped, in at most `room` lines."""
        agent, session = self.agent, self.panel.view.session
        if room < 1 or (agent and agent.state != "idle"):
            return []
        message = agent.last_message if agent else session and session.evidence.message
        most = min(room, _MESSAGE_LINES)
        return activity.message_lines(message, width, most, self.glyphs) if message else []

    def _hints(self) -> list[Hint]:
        """Returns the hints, the most useful first. Those that cannot be done now drop out."""
        browser, details, view = self._browser, self._details, self.panel.view
        agent = view.choice.agent
        if details:
            link = "open jump" if details.chosen_link else "next_link"
            wanted = ["close close", *[link] * bool(details.links), "diff", "message", *_EDIT_HINTS]
        elif browser.is_narrowed or browser.mode is not Mode.LIST:
            wanted = ["close all tasks", "open details", "diff", "message", "edit"]
        else:
            # Esc leads from the turns back to the tasks first.
            back = ["close board"] * self.is_from_board
            wanted = ["respond", *(["turns tasks"] if self._turns.is_wanted else back)]
            wanted += ["go_to_pane"] * bool(agent and agent.needs_user)
            wanted += ["board"] * bool(wording.others_waiting(view))
            wanted += ["undo", "open details", "diff", "message"]
            if browser.is_cut_short and not self._turns.session:
                wanted.append("show_all fewer" if browser.expanded else "show_all")
            wanted += _TURN_HINTS if self._turns.session else (*_TASK_HINTS, "turns")
            wanted = [each for each in wanted if not (each == "board" and self.is_from_board)]
        return self.hints(dict.fromkeys([*wanted, "help", "quit"]))

    def why_unmet(self, need: Need) -> str | None:
        view, browser, counts = self.panel.view, self._browser, self._browser.counts
        is_plain = browser.mode is Mode.LIST
        match need:
            case Need.EDITABLE:
                return self.panel.why_read_only
            case Need.SESSION if view.session:
                return None
            case Need.ROW if self._turns.session:
                return None
            case Need.ROW | Need.TASKS if not view.snapshot.table.entries:
                return "There are no tasks"
            case Need.ROW if not (self._details or browser.shown):
                return "No task matches"
            case Need.DETAILS if not self._details:
                return "The details are closed"
            case Need.OWNERS if is_plain and not (counts.owned or view.choice.members):
                return "No task has an owner"
            case Need.DEPENDENCIES if is_plain and not counts.dependent:
                return "No task depends on another"
            case Need.EARLIER_LIST if not view.previous and view.choice.found_by != FoundBy.BROWSED:
                return "There is no list before this one"
            case Need.FINISHED if view.snapshot.reset.phase is Phase.IDLE:
                return "This list is not about to be cleared"
            case Need.LEFT_BEHIND if not view.left_behind:
                return "No tasks were left behind"
            case Need.TURNS if not (view.session and view.session.turns):
                return "No turn was recorded"
            case Need.LAST_EDIT if not self.panel.memory.last_edit:
                return "There is no edit to undo in this list"
        return super().why_unmet(need)

    def message_start(self) -> str:
        if (start := super().message_start()) or (task := self._shown_task) is None:
            return start
        # Only a ledger's ids are known to the agent.
        number = f" #{task.id}" if self._ref and self._ref.is_writable else ""
        subject = task.subject
        quoted = code_span(subject) if "@" in subject else clean(subject)
        if task.is_completed:
            return f"About task{number} ({quoted}): "
        return f"Please do this task{number}: {quoted}"

    def current_task(self) -> PlainTask | None:
        """Returns the task to act on. With no cursor, it first puts one on the likeliest task."""
        if self._browser.cursor is None and not (self._details or self._turns.session):
            self._browser.select_likeliest()
        if self._shown_task is None:
            self.panel.complain("The cursor is on no task")
        return self._shown_task

    def query_changed(self) -> None:
        self._browser.narrow(self._browser.only, self.search.query)

    def move(self, step: int) -> None:
        (self._turns if self._turns.session else self._browser).move(step)
        if self._details and self._browser.task_id:
            self._show_details(self._browser.task_id)

    def wheel(self, x: int, step: int) -> None:
        if self._details and x >= self._details_x:
            self._details.move(step)
        else:
            self.move(step)

    async def click(self, x: int, y: int) -> None:
        browser, line = self._browser, y - self._body_top
        if not 0 <= line < self._body_height:
            return
        if self._turns.session:
            if (index := self._turns.row_at(line)) is not None:
                was_current, self._turns.cursor = index == self._turns.cursor, index
                if was_current:
                    await self.do_open()
        elif self._details and x >= self._details_x:
            self._jump(self._details.links.get(self._details.top + line))
        elif (position := browser.row_at(line)) is not None:
            was_current = position == browser.cursor
            browser.select(position)
            if was_current or self._details:
                self._show_details(browser.task_id)
        elif browser.row_at(line - 1) is not None:
            browser.expanded = True

    async def do_open(self) -> None:
        if self._turns.session:
            await self.app.push_screen(AgentPage(self, self._turns.chosen))
        elif self._details is None:
            self._show_details(task.id if (task := self.current_task()) else None)
        elif link := self._details.chosen_link:
            self._jump(link)
        else:
            self._show_rows()

    def do_close(self) -> None:
        browser = self._browser
        if self._turns.is_wanted:
            self.do_turns()
        elif self._details:
            self._show_rows()
        elif browser.is_narrowed or browser.mode is not Mode.LIST:
            browser.narrow(Filter.ALL, "")
        else:
            if browser.cursor is None:
                self.panel.follower.dismiss_list()
            self.panel.advice = None
            self.clear()

    def clear(self) -> None:
        """Dismisses the notices and hides the cursor, as Esc does when nothing is left to close."""
        memory, view = self.panel.memory, self.panel.view
        if self._browser.cursor is None and self._turns.cursor is None:
            memory.has_dismissed_left_behind |= bool(view.left_behind)
        memory.dismissed_loss = view.snapshot.departure
        self._browser.drop_cursor()
        self._turns.cursor = None

    def do_next_link(self, step: int = 1) -> None:
        if self._details:
            self._details.next_link(step)

    do_previous_link = partialmethod(do_next_link, -1)

    def do_show_all(self) -> None:
        self._browser.expanded = not self._browser.expanded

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
        self._turns, self._details = TurnBrowser(self.panel, not self._turns.is_wanted), None

    def do_keep(self) -> None:
        self.panel.follower.toggle_keep()

    def do_back(self) -> None:
        self.panel.follower.go_back()

    def _jump(self, task_id: str | None) -> None:
        if task_id:
            self._browser.jump_to(task_id)
            self._show_details(task_id)

    def _show_details(self, task_id: str | None) -> None:
        if task_id != (self._details and self._details.task_id):
            self._details = DetailsPane(self.panel, task_id) if task_id else None

    def _show_rows(self) -> TaskBrowser:
        self._details, self._turns.is_wanted = None, False
        return self._browser

    def handler(self, name: str) -> Callable[[], object] | None:
        is_edit = any(action.name == name for action in GROUPS["Edit"])
        return partial(self._edit, name) if is_edit else super().handler(name)

    async def _edit(self, action: str) -> None:
        # The code that writes is loaded at the first edit, so that the panel starts sooner.
        from taskpanel.ui.form import Edits, Form

        edits = Edits(self.panel)
        if action == "new":
            await self.app.push_screen(Form(edits, "New task", None, "subject", "description"))
        elif action == "undo":
            edits.undo()
        elif action == "carry":
            edits.carry()
        elif task := self.current_task():
            await self.app.push_screen(edits.screen_for(action, task))


class VisitPage(ListPage):
    """An agent's list, opened from the board. Closing it brings back the earlier list."""

    is_from_board = True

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

    do_board = do_back = clear


class GuestPage(ListPage):
    """An agent's list, opened from the board of another machine. Closing it ends this panel."""

    is_from_board = True

    def clear(self) -> None:
        self.panel.quit()

    do_board = clear
