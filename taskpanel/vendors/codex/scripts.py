"""Finds the tool calls in the JavaScript that Codex's models write. Nothing is run."""

import re
from contextlib import suppress
from itertools import islice
from math import inf
from typing import NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from taskpanel.vendors.codex.calls import ToolCall
from taskpanel.vendors.codex.literals import COMPUTED, Literals, parts_of, source_of, walk

MAX_SCRIPT_BYTES = 2**18

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_DEEPEST = 32
_MOST_CALLS = 50
# Searching the text is much quicker than walking the tree, which then confirms each match.
_TOOL = re.compile(rb"\btools\s*\.\s*(?!update_plan\b)(\w+)")
# When a node of one of these types runs, each of its children runs exactly once.
_STRAIGHT = (
    *("program", "statement_block", "expression_statement", "variable_declarator"),
    *("lexical_declaration", "variable_declaration", "assignment_expression", "await_expression"),
    *("call_expression", "arguments", "member_expression", "array", "object", "pair"),
    *("parenthesized_expression", "sequence_expression"),
)
_HARMLESS = ("text", "notify", "JSON.stringify", "Promise.all", "Promise.allSettled")


class PlanCall(NamedTuple):
    argument: object
    """The argument of `update_plan`, or COMPUTED if its value or the call itself is uncertain."""
    is_first: bool
    """Whether nothing before it can fail or take time."""
    is_last: bool
    """Whether nothing after it can fail or take time."""


_UNREADABLE = [PlanCall(COMPUTED, False, False)]


class Script:
    def __init__(self, text: str) -> None:
        self._source = text.encode(errors="replace")
        self._root = Parser(_JAVASCRIPT).parse(self._source[:MAX_SCRIPT_BYTES]).root_node

    def tool_calls(self) -> list[ToolCall]:
        """Returns its calls of tools other than `update_plan`, with their literal arguments."""
        found, literals = [], Literals(self._root)
        for mention in islice(_TOOL.finditer(self._source, 0, MAX_SCRIPT_BYTES), _MOST_CALLS):
            name = self._root.descendant_for_byte_range(*mention.span(1))
            if name and name.type == "property_identifier" and (call := _call_of(name)):
                argument = None
                with suppress(ValueError, RecursionError):
                    argument = literals.value(_first_argument(call))
                arguments = argument if isinstance(argument, dict) else {"input": argument}
                found.append(ToolCall(source_of(name), arguments))
        return found

    def plan_calls(self) -> list[PlanCall]:
        """Returns the script's calls of `update_plan`, in order.

        If the script cannot be analysed, it returns one call whose argument is COMPUTED.
        """
        if b"update_plan" not in self._source:
            return []
        if len(self._source) > MAX_SCRIPT_BYTES:
            return _UNREADABLE if b"tools.update_plan" in self._source else []
        try:
            return _UNREADABLE if self._root.has_error else _plan_calls(self._root)
        except (ValueError, RecursionError):
            return _UNREADABLE


def _plan_calls(root: Node) -> list[PlanCall]:
    nodes = list(walk(root))
    mentions = [node for node in nodes if _names_the_tool(node)]
    calls = [call for mention in mentions if (call := _call_of(mention))]
    if len(calls) < len(mentions):
        return _UNREADABLE
    ours = {call.id for call in calls}
    others = [node for node in nodes if node.id not in ours and _can_fail(node)]
    first_other = min((node.end_byte for node in others), default=inf)
    last_other = max((node.end_byte for node in others), default=0)
    first_exit = min((node.end_byte for node in others if _exits(node)), default=inf)
    literals, found = Literals(root), []
    for call in calls:
        is_first = call.end_byte < first_other
        argument = literals.value(_first_argument(call))
        if call.end_byte > first_exit or not _always_runs(call, is_first):
            argument = COMPUTED
        found.append(PlanCall(argument, is_first, last_other < call.end_byte))
    return _UNREADABLE if literals.may_have_changed() else found


def _first_argument(call: Node) -> Node | None:
    arguments = call.child_by_field_name("arguments")
    return next(iter(parts_of(arguments)), None) if arguments else None


def _names_the_tool(node: Node) -> bool:
    if node.type == "subscript_expression":
        return source_of(node.child_by_field_name("index"))[1:-1] == "update_plan"
    return "identifier" in node.type and node.text == b"update_plan"


def _call_of(mention: Node) -> Node | None:
    """Returns the node that calls `tools.NAME` at this mention, or None if it is not called."""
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
