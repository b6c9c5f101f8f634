"""Finds the tool calls in the JavaScript that Codex's models write. Nothing is run."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from math import inf
from typing import NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from taskpanel.system.json_lines import Record

MAX_SCRIPT_BYTES = 2**18
# Stands for any value, or part of one, that is known only by running the script.
COMPUTED = object()
# Constants can double a value at each line.
MAX_VALUES = 100_000
MAX_TEXT = 2**16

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
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0"}


class PlanCall(NamedTuple):
    argument: object
    """The argument of `update_plan`, or COMPUTED if its value or the call itself is uncertain."""
    is_first: bool
    """Whether nothing before it can fail or take time."""
    is_last: bool
    """Whether nothing after it can fail or take time."""

    def was_made(self, result: str) -> bool | None:
        """Whether a script with this result made the call successfully, or None if unproven."""
        if result.startswith("Script completed"):
            return True
        _, has_error, error = result.rpartition("Script error:\n")
        if has_error and (error.startswith("SyntaxError") or "update_plan" in error):
            return False
        if not self.is_last:
            return self.is_first or None
        # An error with a stack trace is the script's own, and can come from any of its lines.
        # Any other is a tool's, and no tool is called after this one.
        return None if has_error and "exec_main.mjs" in error else False


_UNREADABLE = [PlanCall(COMPUTED, False, False)]


def read_script(text: str) -> tuple[list[tuple[str, Record]], list[PlanCall]]:
    """Returns a script's other tools with their literal arguments, and its calls of `update_plan`.

    If the latter cannot be analysed, they are one call whose argument is COMPUTED.
    """
    source = text.encode(errors="replace")
    root = Parser(_JAVASCRIPT).parse(source[:MAX_SCRIPT_BYTES]).root_node
    found, literals = [], Literals(root)
    for mention in islice(_TOOL.finditer(source, 0, MAX_SCRIPT_BYTES), _MOST_CALLS):
        name = root.descendant_for_byte_range(*mention.span(1))
        if name and name.type == "property_identifier" and (call := _call_of(name)):
            given = None
            with suppress(ValueError, RecursionError):
                given = literals.value(_first_argument(call))
            found.append((_text(name), given if isinstance(given, dict) else {"input": given}))
    is_long = len(source) > MAX_SCRIPT_BYTES
    if (b"tools.update_plan" if is_long else b"update_plan") not in source:
        return found, []
    with suppress(ValueError, RecursionError):
        return found, _UNREADABLE if is_long or root.has_error else _plan_calls(root)
    return found, _UNREADABLE


def _plan_calls(root: Node) -> list[PlanCall]:
    nodes = list(_walk(root))
    mentions = [node for node in nodes if _names_the_tool(node)]
    calls = [call for mention in mentions if (call := _call_of(mention))]
    if len(calls) < len(mentions):
        return _UNREADABLE
    ours = {call.id for call in calls}
    others = [node for node in nodes if node.id not in ours and _can_fail(node)]
    first_other = min((node.end_byte for node in others), default=inf)
    last_other = max((node.end_byte for node in others), default=0)
    first_exit = min((n.end_byte for n in others if _text(n, "function") == "exit"), default=inf)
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
    return next(iter(_parts_of(arguments)), None) if arguments else None


def _names_the_tool(node: Node) -> bool:
    if node.type == "subscript_expression":
        return _text(node, "index")[1:-1] == "update_plan"
    return "identifier" in node.type and node.text == b"update_plan"


def _call_of(mention: Node) -> Node | None:
    """Returns the node that calls `tools.NAME` at this mention, or None if it is not called."""
    callee = mention if mention.type == "subscript_expression" else mention.parent
    call = callee and callee.parent
    if not callee or not call or call.child_by_field_name("function") != callee:
        return None
    return call if _text(callee, "object") == "tools" else None


def _can_fail(node: Node) -> bool:
    if node.type == "call_expression":
        return _text(node, "function") not in _HARMLESS
    return node.type in ("throw_statement", "new_expression")


def _always_runs(node: Node, is_first: bool) -> bool:
    for _ in range(_DEEPEST):
        if not (parent := node.parent):
            return True
        is_tried = parent.type == "try_statement" and node.type == "statement_block"
        if parent.type not in _STRAIGHT and not (is_tried and is_first):
            break
        node = parent
    return False


def _text(node: Node | None, child: str = "") -> str:
    """Returns the source of a node, or of its child with this field name."""
    node = node.child_by_field_name(child) if node and child else node
    return (node.text or b"").decode(errors="replace") if node else ""


def _parts_of(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _walk(root: Node) -> Iterator[Node]:
    """Yields every named node, in the order of the source."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _unescaped(part: Node) -> str:
    if part.type != "escape_sequence":
        return _text(part)
    mark, digits = _text(part)[1], _text(part)[2:].strip("{}")
    if mark in "xu" and digits:
        return chr(int(digits, 16))
    return "" if mark in "\r\n\u2028\u2029" else _ESCAPES.get(mark, mark)


def _string(node: Node) -> object:
    try:
        # Most strings are JSON too. Reading a patch node by node takes many times as long.
        text = json.loads(_text(node))
    except ValueError:
        if any(part.type == "template_substitution" for part in node.named_children):
            return COMPUTED
        text = "".join(map(_unescaped, node.named_children))
    # Two escapes can spell one character.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Literals:
    """Evaluates the literals in one script. `value` may raise ValueError or RecursionError."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._followed: set[int] = set()
        self._changeable: set[str] = set()
        self._count = 0

    @cached_property
    def _mentions(self) -> dict[str, list[Node]]:
        mentions = defaultdict(list)
        for node in _walk(self._root):
            if node.type in _NAMES:
                mentions[_text(node)].append(node)
        return mentions

    def may_have_changed(self) -> bool:
        """Whether a mutable variable that we evaluated is also used in code that we did not."""
        mentions = (node for name in self._changeable for node in self._mentions[name])
        return any(node.id not in self._followed for node in mentions)

    def value(self, node: Node | None) -> object:
        self._count += 1
        if self._count > MAX_VALUES:
            raise ValueError("too many values")
        if node is None:
            return COMPUTED
        match node.type:
            case "string" | "template_string":
                return _string(node)
            case "number" if _text(node).isdigit():
                return int(_text(node))
            case "array":
                return self._array(node)
            case "object":
                return self._object(node)
            case "parenthesized_expression":
                return self.value(next(iter(_parts_of(node)), None))
            case "binary_expression" if _text(node, "operator") == "+":
                left, right = (self.value(node.child_by_field_name(s)) for s in ("left", "right"))
                if isinstance(left, str) and isinstance(right, str):
                    return left + right if len(left) + len(right) <= MAX_TEXT else COMPUTED
            case "identifier" | "shorthand_property_identifier":
                return self._named(node)
        return COMPUTED

    def _array(self, node: Node) -> object:
        items: list[object] = []
        for part in _parts_of(node):
            is_spread = part.type == "spread_element"
            more = self.value(part.named_child(0)) if is_spread else [self.value(part)]
            if not isinstance(more, list):
                return COMPUTED
            items += more
        return items

    def _object(self, node: Node) -> object:
        fields: dict[object, object] = {}
        for part in _parts_of(node):
            if part.type == "shorthand_property_identifier":
                fields[_text(part)] = self.value(part)
            elif key := part.child_by_field_name("key"):
                name = _text(key) if key.type == "property_identifier" else self.value(key)
                if not isinstance(name, str):
                    return COMPUTED
                fields[name] = self.value(part.child_by_field_name("value"))
            elif isinstance(spread := self.value(part.named_child(0)), dict):
                fields |= spread
            else:
                return COMPUTED
        return fields

    def _named(self, use: Node) -> object:
        name = _text(use)
        first = self._mentions[name][0]
        declarator = first.parent
        statement = declarator and declarator.parent
        if not (declarator and statement and declarator.type == "variable_declarator"):
            return COMPUTED
        if declarator.child_by_field_name("name") != first or use.start_byte < declarator.end_byte:
            return COMPUTED
        self._followed |= {first.id, use.id}
        value = self.value(declarator.child_by_field_name("value"))
        is_constant = _text(statement.child(0)) == "const"
        is_outermost = statement.parent is not None and statement.parent.type == "program"
        if isinstance(value, list | dict) or not (is_constant and is_outermost):
            self._changeable.add(name)
        return value
