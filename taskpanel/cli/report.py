"""`report`: what was done, what fails and what is left, as Markdown for people to paste."""

import os
import re
import time
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from taskpanel.agents import registry
from taskpanel.cli import history
from taskpanel.cli.arguments import add_flags, add_remotes, add_tethered, remotes_of, settings_of
from taskpanel.cli.output import glyphs_for, note, print_message
from taskpanel.history.model import Event, RecordedSession, RecordedTask, Run, Step
from taskpanel.history.selection import Filters, PastWork, moment_named, selected
from taskpanel.layout.evidence import check_words, lines_words, tokens_in_words, usage_words
from taskpanel.layout.glyphs import ASCII, UNICODE, Glyphs
from taskpanel.settings.model import Remote, Settings
from taskpanel.system import git
from taskpanel.tasks.plain import CANCELLED
from taskpanel.text import clean, counted, duration, local_time, short_path
from taskpanel.work.attribution import merged_spans
from taskpanel.work.evidence import Evidence

if TYPE_CHECKING:
    from taskpanel.remotes.messages import HostReport

_Section = tuple[str, str | None, list[str]]
"""The project's name, the branch and the lines of one part of the report."""

# Unless the report is verbose, a branch lists no more than these. A terminal's size plays no part,
# so that what is pasted is what was seen.
_MOST_DONE = 15
_MOST_PENDING = 5
_MOST_FILES = 3
_MOST_HASHES = 3
# An agent keeps its own plans and memory in the project, in its home, or in a temporary folder.
_OWN_FILE = re.compile(r"/\.(claude|opencode|gemini|copilot|codex|pi)/(plans?|tmp|[\w-]*memory)\b")
_OWN_FILE_ELSEWHERE = re.compile(
    r"/\.(claude|opencode|gemini|copilot|codex|pi)\b|/(tmp|temp|var/folders)/|^/dev/", re.IGNORECASE
)
_CODE_OR_WORD = re.compile(r"(?<![^\s(])`[^`]+`(?=[).,:;!?]*(?:\s|$))|\S+")
# A word with one of these could be drawn as something else, or notify someone.
_ACTIVE_MARKDOWN = re.compile(
    r"(?<![A-Za-z0-9])@\w|[\\*`$]|~~|<[\w/!?]|\]\(|\]\[|&#?\w+;|(?<![^\W_])_|_(?![^\W_])"
)


def report_arguments(parser: ArgumentParser) -> None:
    history.add_run_filters(parser, "today")
    # `run` in the options is the command's own function.
    about = "only this run, whenever it was"
    parser.add_argument("--run", dest="run_id", type=int, metavar="RUN", help=about)
    about = "add times, files and tokens, and leave nothing out"
    parser.add_argument("--verbose", action="store_true", help=about)
    add_flags(parser, "--ascii", "--json")
    add_remotes(parser)
    add_tethered(parser)
    # Another machine's `report` passes this to get the Markdown, and not the records.
    parser.add_argument("--sections", action="store_true", help=SUPPRESS)


def report(options: Namespace) -> None:
    settings, since = settings_of(options), options.since
    if (remotes := remotes_of(options, settings)) and options.run_id is not None:
        options.parser.error("--run is a run of this machine, so it takes no remotes")
    if since is None:
        since = moment_named("today", time.time()) if options.run_id is None else 0.0
    filters = Filters(options.run_id, since=since, project=options.project)
    if options.tethered:
        from taskpanel.remotes.serving import end_with_caller

        end_with_caller()
    with selected(history.caught_up(settings, since), filters) as work:
        if options.tethered:
            print_message({"report": _reply_to_caller(work, options)})
            return
        elsewhere = _remote_reports(remotes, settings, filters, options) if remotes else {}
        if options.json:
            runs = (each for found in elsewhere.values() for each in found.runs)
            sessions = (each for found in elsewhere.values() for each in found.sessions)
            history.print_records(work, runs, sessions)
            return
        written = list(_sections(work, glyphs_for(settings), options.verbose))
    for host, found in elsewhere.items():
        # The remote has escaped its text already, so this changes only what it should not send.
        for each in found.sections:
            lines = ["\n".join(map(as_text, line.split("\n"))) for line in each.lines]
            written.append((f"{host}:{each.name}", each.branch, lines))
    if written:
        print("\n\n".join("\n".join([_heading(name, at), *lines]) for name, at, lines in written))
    else:
        of_project = f" for {filters.project}" if filters.project else ""
        note(f"Nothing to report{of_project}" + (f" since {local_time(since)}." if since else "."))


def _remote_reports(
    remotes: Sequence[Remote], settings: Settings, filters: Filters, options: Namespace
) -> dict[str, "HostReport"]:
    from taskpanel.remotes.link import reports_of

    passed_on = {
        f"--project={filters.project}": filters.project is not None,
        "--sections": not options.json,
        "--verbose": options.verbose,
        "--ascii": glyphs_for(settings) is ASCII,
    }
    found, failures = reports_of(remotes, filters.since, [w for w, on in passed_on.items() if on])
    for name, reason in failures.items():
        note(f"! {name}: {reason}")
    return found


def _reply_to_caller(work: PastWork, options: Namespace) -> dict[str, object]:
    if options.sections:
        written = _sections(work, ASCII if options.ascii else UNICODE, options.verbose)
        return {"sections": [{"name": n, "branch": b, "lines": lines} for n, b, lines in written]}
    runs = list(map(history.run_record, work.runs()))
    return {"runs": runs, "sessions": list(map(history.session_record, work.sessions()))}


def _heading(name: str, branch: str | None) -> str:
    return f"## {as_text(name)}" + (f" ({as_text(branch)})" if branch else "")


@dataclass
class _Branch:
    """The work on one branch of one project, the oldest first."""

    name: str
    """The project's name, or the list's if the project is unknown."""
    branch: str | None
    projects: list[Path] = field(default_factory=list)
    """Several clones can have one name, and a reader could not tell their sections apart."""
    tasks: list[RecordedTask] = field(default_factory=list)
    runs: dict[int, Run] = field(default_factory=dict)
    sessions: list[RecordedSession] = field(default_factory=list)
    in_tasks: dict[str, set[str]] = field(default_factory=dict)
    """By session id, the files and commits that are already reported under its tasks."""


def _sections(work: PastWork, glyphs: Glyphs, is_verbose: bool) -> Iterator[_Section]:
    for each in branches_in(work):
        if lines := list(_BranchWriter(each, work, glyphs, is_verbose).lines()):
            yield each.name, each.branch, lines


def branches_in(work: PastWork) -> list[_Branch]:
    """Groups the work by project and branch, leaving out what was completed before the window."""
    found: dict[object, _Branch] = {}

    def branch_of(project: Path | None, branch: str | None, title: str) -> _Branch:
        name = project.name or str(project) if project else title
        # Claude Code gives this name to a checkout that is on no branch.
        branch = None if branch == "HEAD" else branch
        own = found.setdefault((name, branch), _Branch(name, branch))
        if project and project not in own.projects:
            own.projects.append(project)
        return own

    since = work.filters.since
    by_run: dict[int, _Branch] = {}
    in_tasks: dict[int, set[str]] = defaultdict(set)
    for run, each in _each_task_once(list(work.runs())):
        if not each.task.is_completed or _completed_at(each, run.last_seen) >= since:
            origin = run.origin
            branch = by_run[run.id] = branch_of(origin.project, origin.branch, origin.title)
            branch.tasks.append(each)
            branch.runs[run.id] = run
            in_tasks[run.id].update(each.evidence.files, each.evidence.commits)
    # A run's sessions may have done much else, which is not asked for.
    for session in reversed(list(work.sessions(since) if work.filters.run is None else ())):
        own = [by_run[run_id] for run_id in session.runs if run_id in by_run]
        branch = own[-1] if own else branch_of(session.project, session.branch, _tool_of(session))
        branch.sessions.append(session)
        if own:
            branch.in_tasks[session.id] = {key for run in session.runs for key in in_tasks[run]}
    return sorted(found.values(), key=lambda each: (each.name.casefold(), each.branch or ""))


def _each_task_once(newest_first: Sequence[Run]) -> Iterator[tuple[Run, RecordedTask]]:
    """Yields each task once with its run, leaving out deleted and cancelled ones.

    An unfinished task is merged into a later one with the same text if that is in the same list,
    was carried, or replaces a lost task. Any other equal task may be another agent's own.
    """
    kept: dict[tuple[int, str], tuple[Run, RecordedTask]] = {}
    earlier: dict[object, tuple[int, str]] = {}
    for run in reversed(newest_first):
        origin, own = run.origin, dict[object, tuple[int, str]]()
        for each in run.tasks:
            if each.deleted or each.task.other_status == CANCELLED:
                continue
            text = each.task.subject, each.task.description
            keys = [(origin.key, *text), ("lost", origin.project, origin.branch, *text), text]
            sought = (earlier.get(key) for key in keys[: 3 if each.is_carried else 2])
            before = next((place for place in sought if place in kept), None)
            if before and not kept[before][1].task.is_completed:
                each = _continued(kept.pop(before)[1], each)
            elif before and each.is_restored and len(each.events) == 1:
                # It was done in the earlier run, and has only been put back.
                continue
            kept[run.id, each.task.id] = run, each
            is_left = not each.task.is_completed
            usable_keys = True, is_left and each.gone is not None and origin.project, is_left
            own |= dict.fromkeys(compress(keys, usable_keys), (run.id, each.task.id))
        earlier |= own
    return iter(kept.values())


def _continued(before: RecordedTask, after: RecordedTask) -> RecordedTask:
    old, new = before.evidence, after.evidence
    evidence = (new if new.check else old)._replace(
        added=old.added + new.added,
        removed=old.removed + new.removed,
        files=tuple(dict.fromkeys([*old.files, *new.files])),
        commits=(*old.commits, *new.commits),
        waited=old.waited + new.waited,
        replies={**old.replies, **new.replies},
        is_shared=old.is_shared or new.is_shared,
    )
    # The time between the two runs is not time in progress.
    gap = Step(Event(before.changed, "pending", None, witnessed=False))
    return after._replace(timeline=[*before.timeline, gap, *after.timeline], evidence=evidence)


def _completed_at(recorded: RecordedTask, otherwise: float) -> float:
    """Returns when the task became completed. A later change of its owner does not count."""
    at = otherwise
    for event in reversed(recorded.events):
        if event.status != "completed":
            break
        at = event.at
    return at


class _BranchWriter:
    """Writes the lines under the heading of one branch."""

    def __init__(self, branch: _Branch, work: PastWork, glyphs: Glyphs, is_verbose: bool) -> None:
        self._branch, self._glyphs = branch, glyphs
        self._is_verbose, self._is_whole = is_verbose, is_verbose or work.filters.run is not None
        runs = list(branch.runs.values())
        # A session has all the work of its tasks, and knows which commits were amended.
        self._all = [e.evidence for e in branch.sessions] or [e.evidence for e in runs]
        self._checks = work.stored.checks_of(branch.sessions) if branch.sessions else self._all[-1]
        folders = dict.fromkeys(each.folder for each in branch.sessions if each.folder)
        # A worktree that has been removed would pass for a folder of the checkout around it.
        tops = [git.checkout_of(each).top if os.path.isdir(each) else each for each in folders]
        self._tops = list(dict.fromkeys([*tops, *branch.projects]))
        self._plans = {str(each.origin.path) for each in runs}
        self._hashes = list(dict.fromkeys(c for each in self._all for c in each.commits))
        self._subjects: dict[str, str] = {}
        for project in branch.projects:
            self._subjects |= git.commit_subjects(project, self._hashes)

    def lines(self) -> Iterator[str]:
        standing = {each.name for each in self._checks.failures}
        done, begun, pending, named = [], [], [], set()
        for each in self._branch.tasks:
            failing = [name for name in each.evidence.failing if name in standing]
            named.update(failing)
            if each.task.is_completed and not failing:
                done.append((f"[x] {self._task(each)}", _size(each.evidence)))
            elif failing or each.task.status == "in_progress":
                begun.append(f"[ ] {self._task(each, failing)}")
            else:
                pending.append(f"[ ] {self._task(each)}")
        items = [*self._largest([*done, *self._other_work()]), *begun, *pending]
        if not self._is_whole and (more := len(pending) - _MOST_PENDING) > 1:
            items[-more:] = [f"[ ] {more} more tasks"]
        urls = dict.fromkeys(each.pull_request for each in self._all)
        items += [f"Pull request: {clean(url)}" for url in urls if url]
        if items or standing:
            items += filter(None, [" ".join([*self._results(named), *self._uncommitted()])])
        yield from (f"- {item}" for item in items)
        if items and self._is_verbose:
            yield f"\n{self._total()}"

    def _task(self, recorded: RecordedTask, failing: Sequence[str] = ()) -> str:
        task, facts = recorded.task, []
        state = task.other_status or ("in progress" if task.status == "in_progress" else "")
        if self._is_verbose:
            state = "no longer in its list" if recorded.gone and not task.is_completed else state
            facts = [recorded.took, task.owner or ""]
        text = as_text(task.subject) + (f": {self._failure(failing)}" if failing else "")
        return self._item(text, [state, *facts], recorded.evidence)

    def _other_work(self) -> Iterator[tuple[str, int]]:
        """Yields (text, size) for work in no task. The text is commits, a title or files."""
        other_files: dict[str, None] = {}
        other_size = 0
        for session in self._branch.sessions:
            evidence, title, size = session.evidence, session.title, _size(session.evidence)
            covered = self._branch.in_tasks.get(session.id, set())
            files = self._own(path for path in evidence.files if path not in covered)
            commits = [each for each in evidence.commits if each not in covered]
            if session.id in self._branch.in_tasks:
                # Its title would repeat its tasks, and so would the commit that follows them.
                title, commits = None, commits if files else commits[1:]
            if self._is_verbose:
                facts = [_tool_of(session), counted(session.turns, "turn") if session.turns else ""]
                yield self._item(_as_item(session.title or "A session"), facts, evidence), size
            elif known := [each for each in commits if each in self._subjects]:
                yield from ((self._commits(self._subjects[c], [c]), size) for c in known)
            elif (title and files) or (commits and (title or not files)):
                yield self._commits(title or "", commits), size
            elif files:
                other_files |= dict.fromkeys(files)
                other_size += size
        for commit in self._hashes if self._is_verbose else ():
            yield self._commits(self._subjects.get(commit, ""), [commit]), 0
        if other_files:
            # Code describes the work better than notes in Markdown do, so it comes first.
            text = self._files(sorted(other_files, key=lambda path: path.lower().endswith(".md")))
            yield f"{'Other changes' if self._branch.tasks else 'Changes'} to {text}", other_size

    def _largest(self, items: Iterable[tuple[str, int]]) -> list[str]:
        """Returns each text once, in order. If there are too many, the smallest are counted."""
        if self._is_whole:
            return [text for text, _ in items]
        sizes: Counter[str] = Counter()
        for text, size in items:
            sizes[text] += size
        if (more := len(sizes) - _MOST_DONE) <= 1:
            return list(sizes)
        largest = dict(sizes.most_common(_MOST_DONE))
        return [*(text for text in sizes if text in largest), f"{more} smaller changes"]

    def _commits(self, text: str, commits: Sequence[str]) -> str:
        hashes = ", ".join(each[:7] for each in commits)
        if len(commits) > _MOST_HASHES:
            hashes = counted(len(commits), "commit")
        if not text:
            return hashes if len(commits) > _MOST_HASHES else f"Committed as {hashes}"
        return _as_item(text) + (f" ({hashes})" if hashes else "")

    def _item(self, text: str, facts: list[str], evidence: Evidence) -> str:
        spent = ""
        if self._is_verbose:
            facts = [*facts, lines_words(evidence, self._glyphs), check_words(evidence)]
            spent = usage_words((), evidence.tokens, evidence.is_shared)
            spent = "; ".join(filter(None, [self._files(evidence.files), spent]))
        details = as_text(_listed(facts))
        return text + (f" ({details})" if details else "") + (f"\n  - {spent}" if spent else "")

    def _results(self, named: set[str]) -> Iterator[str]:
        """Yields the branch's check results, except failures that a task's line has `named`."""
        checks = self._checks
        names = list(dict.fromkeys(e.name for e in checks.failures if e.name not in named))
        for are_current in (True, False):
            if chosen := [each for each in names if (each in checks.failing) == are_current]:
                yield f"{self._failure(chosen)}."
        if checks.check == "passed":
            yield f"{as_text(check_words(checks))}.".replace("selected tests", "Selected tests")
        elif checks.check == "none":
            yield "The last change is untested."

    def _failure(self, names: Sequence[str]) -> str:
        text, is_one = as_text(" and ".join(names)), len(names) == 1
        if all(name in self._checks.failing for name in names):
            return f"{text} {'fails' if is_one else 'fail'}"
        return f"{text} failed and {'has' if is_one else 'have'} not passed since"

    def _uncommitted(self) -> Iterator[str]:
        changed = {path for each in self._all for path in each.files}
        found: set[str] = set()
        for checkout in map(git.checkout_of, self._tops if changed else ()):
            # A checkout's uncommitted files belong only to the branch that it is on now.
            if checkout.head and self._branch.branch in (None, checkout.branch()):
                found |= changed.intersection(git.uncommitted(checkout.top) or ())
        if files := self._own(sorted(found)):
            named = f": {self._files(files)}" if self._is_verbose else ""
            verb = "is" if len(files) == 1 else "are"
            yield f"{counted(len(files), 'file')} {verb} not committed{named}."

    def _own(self, files: Iterable[str]) -> list[str]:
        """Returns the files without the agent's own plans, memory and temporary files."""
        kept = []
        for path in files:
            inside = self._relative(path)
            own = _OWN_FILE if inside else _OWN_FILE_ELSEWHERE
            if path not in self._plans and not own.search(f"/{inside or Path(path).as_posix()}"):
                kept.append(path)
        return kept

    def _relative(self, path: str) -> str | None:
        """Returns the path within the innermost of the branch's checkouts that holds it."""
        tops = (os.path.join(top, "") for top in self._tops)
        names = (path[len(top) :].replace(os.sep, "/") for top in tops if path.startswith(top))
        return min(names, key=len, default=None)

    def _files(self, files: Sequence[str]) -> str:
        names = list(dict.fromkeys(self._relative(p) or short_path(Path(p)) for p in files))
        shown = names if self._is_verbose else names[:_MOST_FILES]
        more = f" and {counted(rest, 'more file')}" if (rest := len(names) - len(shown)) else ""
        return ", ".join(map(_code, shown)) + more

    def _total(self) -> str:
        tasks = self._branch.tasks
        spans = merged_spans(span for each in tasks for span in each.spans)
        seconds = sum(end - start for start, end in spans)
        # Sessions and tasks overlap, so each file and each reply is counted once.
        work = [*(e.evidence for e in self._branch.sessions), *(e.evidence for e in tasks)]
        files = {path for each in work for path in each.files}
        tokens = Evidence(replies={k: v for each in work for k, v in each.replies.items()}).tokens
        done = sum(each.task.is_completed for each in tasks)
        counts = [
            f"{done} done" if tasks else "",
            f"{len(tasks) - done} left" if done < len(tasks) else "",
            f"{duration(seconds)} in progress" if seconds else "",
            f"{counted(len(files), 'file')} edited",
        ]
        return f"In all: {_listed(counts)}" + (f"; {tokens_in_words(tokens)}." if tokens else ".")


def _as_item(text: str) -> str:
    """Makes text safe at the start of an item, where it could pass for a heading, list or box."""
    return re.sub(r"^([#>+-]+|\d+[.)]|\[[ xX]\])(?= |$)", r"`\1`", as_text(text))


def as_text(text: str) -> str:
    """Makes a user's text safe in Markdown, and keeps it readable as plain text.

    A word that Markdown would act on is put in backticks. What is already in backticks stays so.
    """

    def protect(found: re.Match[str]) -> str:
        word = found[0]
        is_code = len(word) > 2 and word[0] == word[-1] == "`" and word.count("`") == 2
        return word if is_code or not _ACTIVE_MARKDOWN.search(word) else _code(word)

    return _CODE_OR_WORD.sub(protect, clean(text))


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{clean(text)}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {clean(text)} {fence}"


def _tool_of(session: RecordedSession) -> str:
    return registry.TOOLS[session.kind].title if session.kind in registry.TOOLS else session.kind


def _size(evidence: Evidence) -> int:
    return evidence.added + evidence.removed


def _listed(parts: Iterable[str]) -> str:
    return ", ".join(filter(None, parts))
