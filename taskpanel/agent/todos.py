"""TodoWrite, the older list, as a read-only source of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

from taskpanel.agent.transcript import TodoScanner
from taskpanel.errors import Unreadable
from taskpanel.ledger.codec import parse_json
from taskpanel.ledger.files import read_small
from taskpanel.tasks.plain import PlainTask
from taskpanel.tasks.reading import task_from
from taskpanel.tasks.source import Changes, Sighting

# Most transcripts hold no todos. Unless one is asked for by name, only this much of it is searched.
GLANCE_BYTES = 8 * 2**20

_RENAMED = {"content": "subject", "id": "todoId"}


class TodoSource(ABC):
    """One file that holds a whole list. A todo's id is its position."""

    writable = False
    outdated = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.parent
        self.problems: dict[str, str] = {}
        self.tasks: dict[str, PlainTask] = {}

    def concerns(self, name: str) -> bool:
        return name == self.path.name

    def has_good(self, name: str) -> bool:
        return name not in self.problems

    def names(self) -> list[str]:
        return [self.path.name]

    def read(self, names: Iterable[str], *, force: bool = False) -> Changes:
        if self.path.name not in names:
            return Changes()
        try:
            news = self._news()
        except FileNotFoundError:
            self.problems.clear()
            news = [], 0.0
        except Unreadable as error:
            self.problems[self.path.name] = str(error)
            news = None
        return self._take(*news) if news else Changes()

    @abstractmethod
    def _news(self) -> tuple[list[object], float] | None:
        """The todos and when they were written, or None if there are no newer ones."""

    def _take(self, todos: list[object], written: float) -> Changes:
        old, self.tasks = self.tasks, {}
        changes = Changes()
        for position, todo in enumerate(todos, start=1):
            if isinstance(todo, dict):
                todo = {_RENAMED.get(key.lower(), key): value for key, value in todo.items()}
                todo["id"] = str(position)
            try:
                task = task_from(todo)
            except Unreadable as error:
                self.problems[self.path.name] = f"todo {position}: {error}"
                continue
            self.tasks[task.id] = task
            if task != (before := old.get(task.id)):
                displaces = before is not None and before.subject != task.subject
                changes.seen.append(Sighting(task, written, written, displaces))
        changes.gone = [task_id for task_id in old if task_id not in self.tasks]
        return changes


class TranscriptTodos(TodoSource):
    def __init__(self, path: Path, reach: int | None = None) -> None:
        super().__init__(path)
        self._reach = reach
        self._scanner = TodoScanner(path, reach)

    def _news(self) -> tuple[list[object], float] | None:
        try:
            found = self._scanner.scan()
        except (FileNotFoundError, Unreadable):
            self._scanner = TodoScanner(self.path, self._reach)
            raise
        if found.todos is not None or found.restarted:
            self.problems.clear()
        if found.problem:
            self.problems[self.path.name] = found.problem
        if found.todos is None and not found.restarted:
            return None
        return found.todos or [], found.written


class TodoFile(TodoSource):
    def _news(self) -> tuple[list[object], float]:
        data, status = read_small(self.path)
        todos = parse_json(data)
        if not isinstance(todos, list):
            raise Unreadable("does not hold a list of todos")
        self.problems.clear()
        return todos, status.st_mtime
