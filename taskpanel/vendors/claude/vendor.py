"""Finds Claude Code's transcripts and running agents.

Each process describes itself in a sessions file, which names its session and gives its state. That
file does not name its list, so ledgers.py searches for it.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from taskpanel.agents.events import Batch, Cursor, Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.model import Agent
from taskpanel.agents.transcripts.plans import Plan, PlanSource
from taskpanel.agents.transcripts.reading import LineReader, Reader, Span
from taskpanel.agents.transcripts.turn import Status
from taskpanel.agents.transcripts.vendor import AgentProcess, Finding, RunningSession, Vendor
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.ledger.finding import USUAL_HOME, config_folder, ledger_ref, list_names
from taskpanel.ledger.format import was_used
from taskpanel.system.files import entries, read_small
from taskpanel.system.records import brief, field, parse_json, read_record
from taskpanel.tasks.source import ListRef, ListSource
from taskpanel.text import short_path
from taskpanel.vendors.claude import transcripts
from taskpanel.vendors.claude.catalog import LedgerCatalog
from taskpanel.vendors.claude.conversation import Conversation
from taskpanel.vendors.claude.ledgers import ListFinder
from taskpanel.vendors.claude.sessions import SessionFiles
from taskpanel.vendors.claude.task_tools import steps_from
from taskpanel.vendors.claude.transcripts import META, SUBAGENT_PREFIX, Ending, first_message
from taskpanel.vendors.claude.translator import ClaudeTranslator

# These versions keep a subagent's transcript beside its lead's.
_OLD_VERSIONS = ("1.", "2.0.")


class ClaudeVendor(Vendor):
    kind = "claude"
    files = (
        "projects/*/*.jsonl",
        "projects/*/*/subagents/agent-*.jsonl",
        "projects/*/*/subagents/workflows/*/agent-*.jsonl",
    )
    message_box = MessageBox(
        above=r"^─.*\n",
        prompt=r"❯\s",
        margin=r"  |\n",
        below=r"─.*\n(?! *(search prompts|no matching prompt))",
        scrolled=r"\A|^─+ ↑.*\n",
        foreign_hint="Message @",
        parks_cursor=True,
    )
    translator = ClaudeTranslator
    searches_for_plans = False
    reports_folder = "sessions"

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._last_info: tuple[Transcript, TranscriptInfo] | None = None
        self._sessions, self._list_finder = SessionFiles(home), ListFinder(home)
        self._conversations: dict[object, Conversation] = {}
        self._writers: dict[ListRef, str] = {}

    def ids_of(self, path: str) -> tuple[str, str]:
        # The key leaves out the project's folder, which changes when the agent enters a worktree.
        stem = os.path.basename(path).removesuffix(".jsonl")
        lead = stem.startswith(SUBAGENT_PREFIX) and _lead_of(Path(path))
        return f"{lead}/{stem}" if lead else stem, stem

    def transcripts(self) -> list[Transcript]:
        found: dict[str, Transcript] = {}
        for each in self.existing(sorted(self.paths(), key=lambda path: path.split(os.sep))):
            # A session can have a transcript in each of two projects.
            key = f"{each.key} {each.path.parent}" if each.key in found else each.key
            found[key] = each._replace(key=key)
        return sorted(found.values(), key=lambda each: each.updated, reverse=True)

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterator[Transcript]:
        def written_in(*folders: Path | str) -> Iterator[Transcript]:
            names = ((f, n) for f in folders for n in entries(f) if n.startswith(SUBAGENT_PREFIX))
            paths = (os.path.join(f, name) for f, name in names if name.endswith(".jsonl"))
            return (each for each in self.existing(paths) if each.updated >= since)

        yield from written_in(*transcripts.subagent_folders(lead.path))
        with suppress(FileNotFoundError, Unreadable):
            if _version_of(lead.path).startswith(_OLD_VERSIONS):
                for each in written_in(lead.path.parent):
                    if transcripts.opening_of(each.path).get("sessionId") == lead.path.stem:
                        yield each

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        is_there = os.path.lexists(ref.path)
        path = ref.path if is_there else transcripts.find_transcript(self.home, ref.name)
        return self.transcript_at(path) if path else None

    def info(self, transcript: Transcript) -> TranscriptInfo:
        # Opening a live session calls this several times in a row.
        if self._last_info and self._last_info[0] == transcript:
            return self._last_info[1]
        translator = ClaudeTranslator(self._info_from_path(transcript.path), {})
        translator.translate(first_message(transcript.path))
        ending = Ending(transcript.path)
        info = translator.info._replace(name=ending.name, title=ending.title, branch=ending.branch)
        self._last_info = transcript, info
        return info

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        # From the start, the translator finds the session's details in the records themselves.
        is_from_start = not (span.cursor or span.tail or span.is_plan_only)
        info = self._info_from_path(transcript.path) if is_from_start else self.info(transcript)
        return LineReader(transcript.path, ClaudeTranslator, info, span)

    def events(self, transcript: Transcript, cursor: Cursor | None = None) -> Iterator[Batch]:
        batches = super().events(transcript, cursor)
        return self._list_finder.with_lists(batches, transcript.path, cursor or {})

    def processes(self) -> Iterator[AgentProcess]:
        now, sessions = self.clock.wall(), self._sessions
        sessions.read(now)
        files = sessions.agents(now)
        before, self._conversations = self._conversations, {}
        for agent_id, file in sorted(files.items()):
            key = agent_id, file.pid, file.process_start or file.started
            conversation = self._conversations[key] = before.get(key) or Conversation(self, file)
            yield conversation.update(file, files.values(), sessions)._replace(agent_id=agent_id)

    def folders(self, processes: Collection[AgentProcess]) -> Iterator[Path]:
        yield from (self.home / name for name in ("sessions", "teams", "tasks"))
        yield from (self.home / "teams" / team.folder for team in self._sessions.teams)
        for conversation in self._conversations.values():
            yield from conversation.folders

    def running_subagents(self, lead: RunningSession, since: float | None) -> Iterable[Transcript]:
        return self.existing(_conversation_of(lead).workers(lead, since is not None))

    def refine(self, status: Status, session: RunningSession) -> Status:
        return _conversation_of(session).refine(status, session)

    def refine_agent(
        self, agent: Agent, lead: RunningSession, below: list[RunningSession]
    ) -> Agent:
        return _conversation_of(lead).refine_agent(agent, lead.turn, below)

    def open_plan(self, ref: ListRef) -> ListSource | None:
        return None if ref.path.suffix == ".jsonl" else TodoFile(ref.path)

    def catalog(self) -> LedgerCatalog:
        return LedgerCatalog(self, self._sessions, self._writers)

    def findings(self) -> Iterator[Finding]:
        usual = config_folder(USUAL_HOME)
        if self.home != config_folder() or os.path.realpath(usual) == os.path.realpath(self.home):
            return
        for name in sorted(set(list_names(self.home)).intersection(list_names(usual))):
            here, there = self.home / "tasks" / name, usual / "tasks" / name
            if was_used(there) and os.path.realpath(here) != os.path.realpath(there):
                fact = f"{name} is split between {short_path(self.home)} and {short_path(usual)}"
                advice = "Teammates in tmux panes need it too: tmux setenv CLAUDE_CONFIG_DIR PATH"
                yield Finding("team", fact, advice, True)

    def _info_from_path(self, path: Path) -> TranscriptInfo:
        if not path.name.startswith(SUBAGENT_PREFIX):
            return TranscriptInfo(self.kind, path.stem, ledger_ref(self.home, path.stem))
        lead = _lead_of(path)
        meta = read_record(path.with_suffix(META)) if lead else {}
        team = field(meta, "teamName", "")
        # In 2.1.87, a teammate's file holds only `agentType`, and that is the teammate's name.
        is_old_teammate = list(meta) == ["agentType"]
        member = field(meta, "agentType" if is_old_teammate else "name", "")
        return TranscriptInfo(
            self.kind,
            lead,
            ledger_ref(self.home, team or lead or path.stem),
            is_subagent=True,
            member=member if member and (team or is_old_teammate) else None,
            job=brief(field(meta, "description", "") or field(meta, "agentType", "")),
        )


def _conversation_of(session: RunningSession) -> Conversation:
    conversation: Conversation = session.process.self_report[0]
    return conversation


def _lead_of(path: Path) -> str:
    """Returns the session in whose folder a subagent's transcript lies, or ""."""
    match path.parts:
        case (*_, lead, "subagents", _) | (*_, lead, "subagents", "workflows", _, _):
            return lead
    return ""


@lru_cache(maxsize=256)
def _version_of(path: Path) -> str:
    return field(first_message(path), "version", "")


class TodoFile(PlanSource):
    """The file under `todos` in which old versions kept a session's TodoWrite list."""

    def new_plans(self) -> list[Plan]:
        data, status = read_small(self.path)
        todos = parse_json(data)
        if not isinstance(todos, list):
            raise Unreadable("does not hold a list of todos")
        steps, problem = steps_from(todos)
        self.problems = {self.path.name: problem} if problem else {}
        return [Plan(steps, status.st_mtime)]


VENDOR = ClaudeVendor
