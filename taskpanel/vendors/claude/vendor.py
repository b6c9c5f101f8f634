"""Claude Code's transcripts and processes, in the terms that all vendors share."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from taskpanel.agents.events import Transcript, TranscriptInfo
from taskpanel.agents.message_box import MessageBox
from taskpanel.agents.transcripts.reading import LineReader, Reader, Span
from taskpanel.agents.transcripts.vendor import AgentProcess, Vendor, file_transcript
from taskpanel.clock import Clock
from taskpanel.errors import Unreadable
from taskpanel.ledger.finding import ledger_ref
from taskpanel.system.files import entries
from taskpanel.system.records import brief, field, read_record
from taskpanel.tasks.source import ListRef
from taskpanel.vendors.claude.transcripts import (
    SUBAGENT_PREFIX,
    ending_of,
    find_transcript,
    first_message,
    subagent_files,
)
from taskpanel.vendors.claude.translator import ClaudeTranslator

# These versions keep a subagent's transcript beside its lead's.
_OLD_VERSIONS = ("1.", "2.0.")


class ClaudeVendor(Vendor):
    kind = "claude"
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

    def __init__(self, home: Path, clock: Clock) -> None:
        super().__init__(home, clock)
        self._last_info: tuple[Transcript, TranscriptInfo] | None = None
        self._versions: dict[str, str] = {}

    def transcripts(self) -> list[Transcript]:
        """Lists all transcripts, the newest first, with each lead's subagents just before it."""
        found: dict[str, tuple[float, Transcript]] = {}

        def add(transcript: Transcript, rank: float) -> None:
            if transcript.key in found:
                transcript = transcript._replace(key=f"{transcript.key} {transcript.path.parent}")
            found[transcript.key] = rank, transcript

        for project in sorted(entries(self.home / "projects")):
            folder = os.path.join(self.home, "projects", project, "")
            names, written = entries(folder), {}
            for lead in _existing(folder + name for name in names if name.endswith(".jsonl")):
                written[lead.session] = lead.updated
                add(lead, lead.updated)
            for session in (name for name in names if "." not in name):
                for each in _existing(subagent_files(folder + session), session):
                    add(each, written.get(session, each.updated))
        oldest_first = sorted(found.values(), key=lambda pair: pair[0])
        return [each for _, each in reversed(oldest_first)]

    def subagents(self, lead: Transcript, since: float = 0.0) -> Iterator[Transcript]:
        session = lead.path.stem
        below = _existing(subagent_files(str(lead.path.with_suffix(""))), session)
        yield from (each for each in below if each.updated >= since)
        with suppress(FileNotFoundError, Unreadable):
            if lead.key not in self._versions:
                self._versions[lead.key] = field(first_message(lead.path), "version", "")
            if not self._versions[lead.key].startswith(_OLD_VERSIONS):
                return
            names = (name for name in entries(lead.path.parent) if name.startswith(SUBAGENT_PREFIX))
            for each in _existing(str(lead.path.parent / name) for name in names):
                if each.updated >= since and first_message(each.path).get("sessionId") == session:
                    yield each

    def transcript_at(self, path: Path) -> Transcript:
        """Describes the transcript at this path, which need not exist yet."""
        lead = _lead_of(path)
        absent = Transcript(_key(path.stem, lead), path, "", 0, 0.0, path.stem)
        return next(_existing([str(path)], lead), absent)

    def transcript_of(self, ref: ListRef) -> Transcript | None:
        path = ref.path if os.path.lexists(ref.path) else find_transcript(self.home, ref.name)
        return self.transcript_at(path) if path else None

    def info(self, transcript: Transcript) -> TranscriptInfo:
        # Opening a live session asks several times in a row.
        if self._last_info and self._last_info[0] == transcript:
            return self._last_info[1]
        translator = ClaudeTranslator(self._info_from_path(transcript.path), {})
        translator.translate(first_message(transcript.path))
        ending = ending_of(transcript.path)
        info = translator.info._replace(name=ending.name, title=ending.title, branch=ending.branch)
        self._last_info = transcript, info
        return info

    def reader(self, transcript: Transcript, span: Span) -> Reader:
        # A reading from the start learns whose transcript it is on the way.
        is_from_start = not (span.cursor or span.tail or span.is_plan_only)
        info = self._info_from_path(transcript.path) if is_from_start else self.info(transcript)
        return LineReader(transcript.path, ClaudeTranslator, info, span)

    def processes(self) -> Iterable[AgentProcess]:
        """Returns nothing, because `ClaudeProvider` finds agents by their files in `sessions`."""
        return ()

    def folders(self, processes: Collection[AgentProcess]) -> Iterable[Path]:
        return self.home / "sessions", self.home / "teams", self.home / "tasks"

    def _info_from_path(self, path: Path) -> TranscriptInfo:
        if not path.name.startswith(SUBAGENT_PREFIX):
            return TranscriptInfo(self.kind, path.stem, ledger_ref(self.home, path.stem))
        lead = _lead_of(path)
        meta = read_record(path.with_suffix(".meta.json")) if lead else {}
        team = field(meta, "teamName", "")
        # In 2.1.87 a teammate's type is its name, and only a subagent has a description.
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


def _lead_of(path: Path) -> str:
    """Returns the session in whose folder a subagent's transcript lies, or ""."""
    match path.parts:
        case (*_, lead, "subagents", _) | (*_, lead, "subagents", "workflows", _, _):
            return lead
    return ""


def _key(stem: str, lead: str) -> str:
    # The key leaves out the project's folder, which changes when the agent enters a worktree.
    return f"claude:{lead}/{stem}" if lead else f"claude:{stem}"


def _existing(paths: Iterable[str], lead: str = "") -> Iterator[Transcript]:
    for path in paths:
        stem = os.path.basename(path).removesuffix(".jsonl")
        if transcript := file_transcript(_key(stem, lead), path, stem):
            yield transcript


VENDOR = ClaudeVendor
