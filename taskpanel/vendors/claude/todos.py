"""TodoWrite, the older list: a plan in the transcript, or in a file of its own."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, MAX_LINE_BYTES, LogTail, Unseen
from taskpanel.agents.plans import MAX_PLANS_REPLAYED, Plan, PlanSource, current_run
from taskpanel.errors import Unreadable
from taskpanel.system.files import read_small
from taskpanel.system.records import iso_field, parse_json
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import ListRef

_MARKER = b'"newTodos"'
_RENAMED = {"content": "subject", "id": "todoId"}


def todos_ref(session: str, path: Path) -> ListRef:
    return ListRef(session, path, "claude")


def steps_from(todos: list[object]) -> tuple[list[PlainTask], str | None]:
    """The todos that can be read, and why another cannot."""
    steps, problem = [], None
    for position, todo in enumerate(todos, start=1):
        if isinstance(todo, dict):
            todo = {_RENAMED.get(key.lower(), key): value for key, value in todo.items()}
            todo["id"] = ""
        try:
            steps.append(task_from(todo))
        except Unreadable as error:
            problem = f"todo {position}: {error}"
    return steps, problem


def _todos_in(record: object) -> list[object] | None:
    # A sidechain is a subagent, with a list of its own.
    if not isinstance(record, dict) or record.get("isSidechain"):
        return None
    result = record.get("toolUseResult")
    todos = result.get("newTodos") if isinstance(result, dict) else None
    return todos if isinstance(todos, list) else None


class TodoSighting:
    """Tells whether a transcript has had todos, from a glance and then from what is appended."""

    def __init__(self, path: Path) -> None:
        self.tail = LogTail(path)
        self._has_seen = False

    def has_todos(self) -> bool:
        def take(unseen: Unseen) -> bool:
            lines = unseen.newest_first(_MARKER, GLANCE_BYTES)
            return any(_todos_in(line.record()) for line in lines)

        with suppress(FileNotFoundError, Unreadable):
            self._has_seen = self._has_seen or self.tail.read(take)
        return self._has_seen


class TranscriptTodos(PlanSource):
    def __init__(self, path: Path, reach: int | None = None) -> None:
        super().__init__(path)
        self._tail, self._reach = LogTail(path), reach

    def new_plans(self) -> list[Plan]:
        return self._tail.read(self._take_unseen)

    def _take_unseen(self, unseen: Unseen) -> list[Plan]:
        problems: list[str | None] = []
        found = self._newest_first(unseen, problems)
        plans = [Plan((), 0.0), *current_run(found)] if unseen.restarted else list(found)[::-1]
        if problems or unseen.restarted:
            self.problems.clear()
        if problems and problems[0]:
            self.problems[self.path.name] = problems[0]
        return plans

    def _newest_first(self, unseen: Unseen, problems: list[str | None]) -> Iterator[Plan]:
        """`problems` gains an item for each line that was meant to be a plan."""
        for count, line in enumerate(unseen.newest_first(_MARKER, self._reach, GLANCE_BYTES)):
            if count == MAX_PLANS_REPLAYED:
                problems.append(f"its last {count:,} todo lists are not its own")
                break
            if line.is_cut:
                problems.append(
                    f"the line at byte {line.start} is longer than {MAX_LINE_BYTES >> 20} MiB"
                )
                continue
            try:
                record = parse_json(line.data)
            except Unreadable as error:
                problems.append(f"the line at byte {line.start}: {error}")
                continue
            if (found := _todos_in(record)) is not None:
                steps, problem = steps_from(found)
                problems.append(problem)
                yield Plan(steps, iso_field(record, "timestamp") or unseen.written)


class TodoFile(PlanSource):
    def new_plans(self) -> list[Plan]:
        data, status = read_small(self.path)
        todos = parse_json(data)
        if not isinstance(todos, list):
            raise Unreadable("does not hold a list of todos")
        steps, problem = steps_from(todos)
        self.problems = {self.path.name: problem} if problem else {}
        return [Plan(steps, status.st_mtime)]
