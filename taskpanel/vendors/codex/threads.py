"""A thread that a process has loaded, followed in its rollout."""

from pathlib import Path

from taskpanel.agents.logs import GLANCE_BYTES, LogLine, LogTail, Unseen
from taskpanel.errors import Unreadable
from taskpanel.system.records import field
from taskpanel.text import short_path
from taskpanel.vendors.codex.lines import kind_of, payload_of
from taskpanel.vendors.codex.plan import inherited
from taskpanel.vendors.codex.rollouts import UNKNOWN_FORMAT, Header, expected_path, read_header
from taskpanel.vendors.codex.titles import Title
from taskpanel.vendors.codex.turns import Doing, Turn
from taskpanel.vendors.codex.updates import TOOL_NAME, is_plan_call


def has_plan_call(unseen: Unseen) -> bool:
    """A guess that needs no parser."""
    return any(map(_calls_the_tool, unseen.newest_first(TOOL_NAME, GLANCE_BYTES)))


def _calls_the_tool(line: LogLine) -> bool:
    call = payload_of(line) if is_plan_call(line) else {}
    if kind_of(line) == "custom_tool_call" and call.get("name") == "exec":
        return "update_plan" in field(call, "input", "")
    return call.get("name") == "update_plan"


class Thread:
    def __init__(self, home: Path, thread_id: str) -> None:
        self.id = thread_id
        self.title = Title(home, thread_id)
        self.header: Header | None = None
        self.notice: str | None = None
        self.has_plan = False
        self.loaded = self.written = 0.0
        self._home = home
        self._log = LogTail(expected_path(home, thread_id))
        self._turn = Turn("")

    @property
    def path(self) -> Path:
        return self._log.path

    @property
    def turn_started(self) -> float | None:
        return self._turn.started

    @property
    def used(self) -> float:
        """When the user last turned to it."""
        return max(self.loaded, self._turn.started or 0.0)

    def doing(self, now: float) -> Doing:
        return Doing("unknown") if self.notice else self._turn.doing(self.loaded, now)

    def is_busy(self, now: float) -> bool:
        return not self.notice and self.doing(now).state != "idle"

    def read(self, path: Path | None) -> None:
        """With no `path`, its process has no rollout open yet."""
        self._log.path, self.notice = path or self.path, None
        try:
            self._log.read(self._take)
        except FileNotFoundError:
            self.header, self.has_plan, self.written = None, False, 0.0
        except Unreadable as error:
            is_format = str(error) == UNKNOWN_FORMAT
            self.notice = UNKNOWN_FORMAT if is_format else f"{short_path(self.path)}: {error}"

    def _take(self, unseen: Unseen) -> None:
        self.written = unseen.written
        if unseen.restarted or not self.header:
            header = self.header = read_header(self.path)
            self._turn = Turn(str(header.cwd or "") if header else "")
            self.has_plan = bool(header and inherited(self._home, header, GLANCE_BYTES))
        self._turn.take(unseen)
        self.has_plan = self.has_plan or has_plan_call(unseen)
