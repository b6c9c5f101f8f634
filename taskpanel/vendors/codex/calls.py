"""A tool call in a few words, and whether Codex may stop at it to ask."""

import os
import re
from typing import Any, NamedTuple

from taskpanel.system.records import brief, brief_command, field
from taskpanel.vendors.codex.lines import arguments_of, json_object

_SHELLS = ("exec_command", "shell", "shell_command")
_BOOKKEEPING = ("update_plan", "exec", "wait", "")
_ESCALATION = re.compile("require_escalated|with_escalated_permissions|request_permissions")
_SCRIPTED_CALL = re.compile(r"tools\.(?!update_plan\b)(\w+)\(")
_SCRIPTED_COMMAND = re.compile(r"""\s*\{[^{}]*?\bcmd["']?\s*:\s*(["'`])((?:\\.|(?!\1)[^\\])*)""")
_PATCHED = re.compile(r"\*\*\* (?:Add|Update|Delete) File: (.+?)(?:\\n|\n)")
_GLANCE = 4096


class Policy(NamedTuple):
    approval: str = ""
    sandbox: str = ""


class Call(NamedTuple):
    at: float
    tool: str
    activity: str | None
    question: str | None
    escalates: bool

    def may_prompt(self, policy: Policy) -> bool:
        """An approval prompt writes nothing, so such a call may be running or waiting."""
        if policy.approval == "never":
            return False
        if policy.approval == "untrusted" and self.tool in (*_SHELLS, "apply_patch"):
            return True
        return self.escalates or (self.tool == "apply_patch" and policy.sandbox == "read-only")


def call_from(item: dict[str, Any], at: float, cwd: str) -> Call:
    tool, text = field(item, "name", ""), field(item, "input", "")
    given = arguments_of(item)
    escalates = bool(_ESCALATION.search(tool + text + field(item, "arguments", "")))
    if tool == "exec" and (scripted := _SCRIPTED_CALL.search(text)):
        # A glance is enough for one row of text, and spares loading the parser.
        tool, text = scripted[1], text[scripted.end() :][:_GLANCE]
        if command := _SCRIPTED_COMMAND.match(text):
            given = json_object(f'{{"cmd": "{command[2]}"}}') or {"cmd": command[2]}
    question = None
    if tool == "request_user_input":
        questions = field(given, "questions", list[object]())
        question = brief(field(questions[0], "question", "")) if questions else ""
        question = (question or "a question") + (
            f" (+{len(questions) - 1})" if questions[1:] else ""
        )
    return Call(at, tool, _activity(tool, given, text, cwd), question, escalates)


def _activity(tool: str, given: dict[str, Any], text: str, cwd: str) -> str | None:
    if tool in _SHELLS:
        words = [word for word in field(given, "command", list[object]()) if isinstance(word, str)]
        words = words[2:] if words[1:2] in (["-lc"], ["-c"]) else words
        command = field(given, "cmd", "") or field(given, "command", "") or " ".join(words)
        return f"Run {brief_command(command)}".strip()
    if tool == "apply_patch":
        patched = _PATCHED.search((text or field(given, "input", ""))[:_GLANCE])
        return brief(f"Edit {patched[1].removeprefix(os.path.join(cwd, '')) if patched else ''}")
    return None if tool in _BOOKKEEPING else brief(tool)
