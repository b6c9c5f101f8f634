"""The calls to `update_plan` in a script of Codex's, and what surrounds each."""

from typing import NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from taskpanel.vendors.codex.literals import COMPUTED, Literals, parts_of, source_of, walk

MAX_SCRIPT_BYTES = 2**18

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_DEEPEST = 32
# What stands in one of these runs whenever that does, and once.
_STRAIGHT = (
    *("program", "statement_block", "expression_statement", "variable_declarator"),
    *("lexical_declaration", "variable_declaration", "assignment_expression", "await_expression"),
    *("call_expression", "arguments", "member_expression", "array", "object", "pair"),
    *("parenthesized_expression", "sequence_expression"),
)
_HARMLESS = ("text", "notify", "JSON.stringify", "Promise.all", "Promise.allSettled")


class PlanCall(NamedTuple):
    argument: object
    """COMPUTED also where only running the script would tell whether the call is made."""
    end: tuple[int, int]
    """Line and column, counted as in an error's trace."""
    is_first: bool
    """Whether nothing before it can fail or take time."""
    is_last: bool
    """Whether nothing after it can."""


_UNREADABLE = [PlanCall(COMPUTED, (0, 0), False, False)]


def plan_calls(script: str) -> list[PlanCall]:
    source = script.encode(errors="replace")
    if len(source) > MAX_SCRIPT_BYTES:
        return _UNREADABLE if b"tools.update_plan" in source else []
    root = Parser(_JAVASCRIPT).parse(source).root_node
    if root.has_error:
        return _UNREADABLE
    try:
        return _calls(source, list(walk(root)))
    except (ValueError, RecursionError):
        return _UNREADABLE


def _calls(source: bytes, nodes: list[Node]) -> list[PlanCall]:
    mentions = [node for node in nodes if _names_the_tool(node)]
    calls = [call for mention in mentions if (call := _call_of(mention))]
    if len(calls) < len(mentions):
        return _UNREADABLE
    ours = {call.id for call in calls}
    others = [node for node in nodes if node.id not in ours and _can_fail(node)]
    first_other = min((node.end_byte for node in others), default=len(source) + 1)
    last_other = max((node.end_byte for node in others), default=0)
    first_exit = min((node.end_byte for node in others if _exits(node)), default=len(source) + 1)
    literals, found = Literals(nodes), []
    for call in calls:
        is_first = call.end_byte < first_other
        arguments = call.child_by_field_name("arguments")
        argument = literals.value(next(iter(parts_of(arguments)), None) if arguments else None)
        if call.end_byte > first_exit or not _always_runs(call, is_first):
            argument = COMPUTED
        before = source[: call.end_byte]
        column = len(before.rpartition(b"\n")[2].decode(errors="replace").encode("utf-16-le")) // 2
        end = before.count(b"\n") + 1, column + 1
        found.append(PlanCall(argument, end, is_first, last_other < call.end_byte))
    return _UNREADABLE if literals.may_have_changed() else found


def _names_the_tool(node: Node) -> bool:
    if node.type == "subscript_expression":
        return source_of(node.child_by_field_name("index"))[1:-1] == "update_plan"
    return "identifier" in node.type and node.text == b"update_plan"


def _call_of(mention: Node) -> Node | None:
    """None if the tool is only handed on, as to another name."""
    callee = mention if mention.type == "subscript_expression" else mention.parent
    call = callee and callee.parent
    if not callee or not call or call.child_by_field_name("function") != callee:
        return None
    return call if source_of(callee.child_by_field_name("object")) == "tools" else None


def _can_fail(node: Node) -> bool:
    if node.type == "call_expression":
        return source_of(node.child_by_field_name("function")) not in _HARMLESS
    return node.type in ("throw_statement", "new_expression")


def _exits(node: Node) -> bool:
    return source_of(node.child_by_field_name("function")) == "exit"


def _always_runs(node: Node, is_first: bool) -> bool:
    for _ in range(_DEEPEST):
        if not (parent := node.parent):
            return True
        is_tried = parent.type == "try_statement" and node.type == "statement_block"
        if parent.type not in _STRAIGHT and not (is_tried and is_first):
            break
        node = parent
    return False
