"""Writes the text of alerts and of the terminal's title, and the sequence that shows an alert."""

from collections.abc import Mapping, Sequence

from taskpanel.agents.model import Agent
from taskpanel.store.events import Change
from taskpanel.store.view import View
from taskpanel.text import clean

BELL = "\a"
_ESCAPE, _END = "\x1b", "\x1b\\"
# GNOME's terminals, Konsole and Windows Terminal set these.
_SIGNS_OF_777 = {"VTE_VERSION", "KONSOLE_VERSION", "WT_SESSION"}
_LONGEST_NAME, _LONGEST_LINE = 40, 160


def message(change: Change, failing: Sequence[str] = ()) -> str:
    """Returns an alert as one line. `failing` names the checks that still fail in its session."""
    agent, but = change.agent, f", but {', '.join(failing)} failed" if failing else ""
    if agent is None or change.type == "list.completed":
        return f"{_name(agent) if agent else _cut(change.ref.name)} completed its list{but}"
    if agent.state == "gone":
        how = f"and {', '.join(failing)} failed" if failing else "with its work unfinished"
        return f"{_name(agent)} has gone, {how}"
    if agent.needs_user:
        news, detail = "needs you", agent.waiting_for
    else:
        news, detail = "stopped on an error" if agent.error else f"is idle{but}", agent.error
        if agent.has_background_shell:
            # The shell's end will wake the agent, and so raise a second alert.
            news += ", and a shell still runs"
    return _cut(f"{_name(agent)} {news}" + (f": {detail}" if detail else ""), _LONGEST_LINE)


def notification(text: str, environment: Mapping[str, str]) -> str:
    """Builds the escape sequence that shows `text` as a desktop notification in this terminal.

    `text` must hold no control characters. Only one form is sent, since some terminals would show a
    notification for each.
    """
    if _is_vs_code(environment):
        sequence = f"{_ESCAPE}]99;;taskpanel: {text}{_END}"
    elif environment.keys() & _SIGNS_OF_777 or environment.get("TERM", "").startswith("rxvt"):
        sequence = f"{_ESCAPE}]777;notify;taskpanel;{text.replace(';', ',')}{_END}"
    else:
        # A text that began with a number would be taken for another command, such as progress.
        sequence = f"{_ESCAPE}]9;taskpanel: {text}{_END}"
    if environment.get("TMUX"):
        return f"{_ESCAPE}Ptmux;{sequence.replace(_ESCAPE, _ESCAPE * 2)}{_END}"
    return sequence


def _is_vs_code(environment: Mapping[str, str]) -> bool:
    program = environment.get("TERM_PROGRAM")
    # tmux overwrites TERM_PROGRAM, but passes on the variable that VS Code sets for git.
    return program == "vscode" or (program == "tmux" and "VSCODE_GIT_IPC_HANDLE" in environment)


def terminal_title(view: View, all_agents: bool) -> str:
    """Returns the terminal's title. The state comes first, as a narrow tab shows only the start."""
    return f"{_of_all(view) if all_agents else _of_list(view)} - taskpanel".removeprefix(" - ")


def _of_all(view: View) -> str:
    agents = [each.agent for each in view.agents if not each.agent.is_helper]
    if calling := [_name(agent) for agent in agents if agent.needs_user]:
        verb = "needs" if len(calling) == 1 else "need"
        return _cut(f"{len(calling)} {verb} you: {', '.join(calling)}", _LONGEST_LINE)
    states = [_state(agent) for agent in agents]
    counts = (f"{states.count(s)} {s}" for s in ("working", "idle", "unknown") if s in states)
    return ", ".join(counts) or "no agents"


def _of_list(view: View) -> str:
    choice, snapshot = view.choice, view.snapshot
    if choice.list is None:
        return ""
    state = _state(choice.agent) if choice.agent else choice.state
    progress = f" {snapshot.done}/{snapshot.total}" if snapshot.total else ""
    name = _name(choice.agent) if choice.agent and choice.list.is_generated else choice.list.title
    return f"{'' if state == 'unknown' else f'{state}: '}{_cut(name)}{progress}"


def _state(agent: Agent) -> str:
    return "needs you" if agent.needs_user else agent.state.replace("waiting", "idle")


def _name(agent: Agent) -> str:
    return _cut(agent.label)


def _cut(text: str, longest: int = _LONGEST_NAME) -> str:
    return clean(text if len(text) <= longest else f"{text[: longest - 3]}...")
