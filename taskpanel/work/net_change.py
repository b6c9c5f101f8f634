"""Asks git about a session's work: its net change, whether it has landed, and what it shares."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cache
from pathlib import Path

from taskpanel.agents.model import Agent
from taskpanel.system import git
from taskpanel.work.attribution import AgentWork
from taskpanel.work.evidence import Evidence
from taskpanel.work.review import FileDiff, GitState, NetSize, Writer, size_of
from taskpanel.work.session import SessionWork


class NoNetChange(Exception):
    """The change from a session's start to its working tree is unknown, or is not its own."""


def net_change(
    evidence: Evidence, state: GitState, commits: Sequence[git.Commit] | None = None
) -> tuple[list[FileDiff], set[str]]:
    """Returns the net change of each of a session's files, and those that git does not follow.

    `commits` are those since its start, if the caller has them already.
    """
    top, start = state.top, state.start
    if top is None or start is None:
        raise NoNetChange("git cannot tell where the session began")
    if commits is None and (commits := git.commits_since(top, start)) is None:
        raise NoNetChange("HEAD no longer descends from the commit at which the session began")
    own = _in_checkout(top, evidence.files)
    own -= (own and git.ignored(top, own)) or set()
    if evidence.files and not own:
        raise NoNetChange("git follows none of its files")
    for commit in commits:
        if not commit.hash.startswith(evidence.commits) and commit.files & own:
            raise NoNetChange(f"someone else's commit {commit.hash[:7]} has changed its files")
    if (patch := git.patch_since(top, start, own)) is None:
        raise NoNetChange("git gave no answer")
    files = [_parsed(each) for each in re.split(r"(?m)^(?=diff --git )", patch)[1:]]
    return files, set(evidence.files) - own


def _in_checkout(top: Path, paths: Iterable[str]) -> set[str]:
    """Leaves out the paths outside `top`, and those in a submodule or a worktree below it."""
    top_of = cache(lambda folder: git.checkout_of(Path(folder)).top)
    return {each for each in paths if top_of(os.path.dirname(each)) == top}


def _parsed(patch: str) -> FileDiff:
    """Reads one file's part of a patch by git."""
    heading, mark, hunks = patch.partition("\n@@")
    names = heading.partition("\n")[0].removeprefix("diff --git ")
    name, old_name = _unquoted(names[len(names) // 2 + 1 :]).removeprefix("b/"), ""
    if moved := re.search(r"\nrename from (.*)\nrename to (.*)", heading):
        old_name, name = map(_unquoted, moved.groups())
    remarks = re.findall(r"\n(new|deleted) file mode", heading)
    remarks += [f"mode {each}" for each in re.findall(r"\nnew mode \d{3}(\d+)", heading)]
    if "\nBinary files " in heading:
        remarks, patch = [*remarks, "binary or very large"], ""
    return FileDiff(name, mark[1:] + hunks, tuple(remarks), patch, old_name)


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string, with each byte in octal."""
    if not re.fullmatch(r'"(?:[^\\]|\\.)*"', name):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def git_state(
    evidence: Evidence, top: Path, start: str | None, agents: Sequence[AgentWork]
) -> GitState:
    """Asks git about the work of a session, whose `agents` begin with its lead."""
    state, net = GitState(top, start), None
    if (uncommitted := git.uncommitted(top, _in_checkout(top, evidence.files))) is None:
        return state
    commits = None if start is None else git.commits_since(top, start)
    pending = _pending(uncommitted, commits or (), agents)
    with suppress(NoNetChange):
        files = net_change(evidence, state, commits)[0]
        paths = {os.path.normpath(top / each.name): each for each in files}
        net = NetSize(tuple(paths), *size_of(files))
        # A move counts as one file.
        uncommitted -= {str(top / paths[each].old_name) for each in uncommitted & paths.keys()}
    unpushed = git.unpushed(top, evidence.commits) if evidence.commits else 0
    return GitState(top, start, net, len(uncommitted), unpushed, pending)


def _pending(
    uncommitted: set[str], commits: Sequence[git.Commit], agents: Sequence[AgentWork]
) -> frozenset[tuple[str, Writer]]:
    # Git cuts a commit's time to the second, so the session's own time is better where it has one.
    times = {key: commit.at for agent in agents for key, commit in agent.commits.items()}
    committed_at = {
        path: times.get(commit.hash[:7], commit.at)
        for commit in reversed(commits)
        for path in commit.files & uncommitted
    }
    return frozenset(
        # A subagent's work is its lead's, but a teammate works on its own.
        (path, Writer((agent if agent.member else agents[0]).source.transcript_key, agent.member))
        for agent in agents
        for path in uncommitted & agent.edits.keys()
        for edit in agent.edits[path].values()
        if edit.is_own and edit.at > max(committed_at.get(path, 0.0), agent.copied_until)
    )


def with_shared_files(
    work: Mapping[str, SessionWork], agents: Iterable[Agent], name_of: Callable[[Agent], str]
) -> dict[str, SessionWork]:
    """Takes running agents' work by id, and marks the files that two have left uncommitted."""
    states = [(a, state) for a in agents if a.id in work and (state := work[a.id].evidence.git)]
    writers: dict[str, dict[str, str]] = defaultdict(dict)
    for agent, state in states:
        for path, writer in state.pending:
            writers[path][writer.key] = writer.teammate or name_of(agent)
    marked = dict(work)
    for agent, state in states:
        shared = {
            (path, name)
            for path, writer in state.pending
            for key, name in writers[path].items()
            if key != writer.key and not (agent.transcript and key == agent.transcript.key)
        }
        if shared:
            session = marked[agent.id] = copy(work[agent.id])
            state_now = state._replace(shared=tuple(sorted(shared)))
            session.evidence = session.evidence._replace(git=state_now)
    return marked
