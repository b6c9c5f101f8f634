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
# Stands for any value, or part of one, that only running the script would tell.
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
            found.append((_source_of(name), given if isinstance(given, dict) else {"input": given}))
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
    return next(iter(_parts_of(arguments)), None) if arguments else None


def _names_the_tool(node: Node) -> bool:
    if node.type == "subscript_expression":
        return _source_of(node.child_by_field_name("index"))[1:-1] == "update_plan"
    return "identifier" in node.type and node.text == b"update_plan"


def _call_of(mention: Node) -> Node | None:
    """Returns the node that calls `tools.NAME` at this mention, or None if it is not called."""
    callee = mention if mention.type == "subscript_expression" else mention.parent
    call = callee and callee.parent
    if not callee or not call or call.child_by_field_name("function") != callee:
        return None
    return call if _source_of(callee.child_by_field_name("object")) == "tools" else None


def _can_fail(node: Node) -> bool:
    if node.type == "call_expression":
        return _source_of(node.child_by_field_name("function")) not in _HARMLESS
    return node.type in ("throw_statement", "new_expression")


def _exits(node: Node) -> bool:
    return _source_of(node.child_by_field_name("function")) == "exit"


def _always_runs(node: Node, is_first: bool) -> bool:
    for _ in range(_DEEPEST):
        if not (parent := node.parent):
            return True
        is_tried = parent.type == "try_statement" and node.type == "statement_block"
        if parent.type not in _STRAIGHT and not (is_tried and is_first):
            break
        node = parent
    return False


def _source_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _parts_of(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _walk(root: Node) -> Iterator[Node]:
    """Yields every named node, in the order of the source."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def _unescaped(escape: str) -> str:
    mark, digits = escape[1], escape[2:].strip("{}")
    if mark in "xu" and digits:
        return chr(int(digits, 16))
    return "" if mark in "\r\n\u2028\u2029" else _ESCAPES.get(mark, mark)


def _string(node: Node) -> object:
    try:
        # Most strings are JSON too. Reading a patch node by node takes many times as long.
        pieces = [json.loads(_source_of(node))]
    except ValueError:
        parts = node.named_children
        if any(part.type == "template_substitution" for part in parts):
            return COMPUTED
        pieces = [
            _unescaped(_source_of(p)) if p.type == "escape_sequence" else _source_of(p)
            for p in parts
        ]
    # Two escapes can spell one character.
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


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
                mentions[_source_of(node)].append(node)
        return mentions

    def may_have_changed(self) -> bool:
        """Whether the script may have modified an array or object that we read from a variable.

        Any other mention of that variable counts.
        """
        return any(
            node.id not in self._followed
            for name in self._changeable
            for node in self._mentions[name]
        )

    def value(self, node: Node | None) -> object:
        self._count += 1
        if self._count > MAX_VALUES:
            raise ValueError("too many values")
        if node is None:
            return COMPUTED
        match node.type:
            case "string" | "template_string":
                return _string(node)
            case "number" if _source_of(node).isdigit():
                return int(_source_of(node))
            case "array":
                return self._array(node)
            case "object":
                return self._object(node)
            case "parenthesized_expression":
                return self.value(next(iter(_parts_of(node)), None))
            case "binary_expression" if _source_of(node.child_by_field_name("operator")) == "+":
                left, right = (self.value(node.child_by_field_name(s)) for s in ("left", "right"))
                if isinstance(left, str) and isinstance(right, str):
                    return left + right if len(left) + len(right) <= MAX_TEXT else COMPUTED
            case "identifier" | "shorthand_property_identifier":
                return self._named(node)
        return COMPUTED

    def _array(self, node: Node) -> object:
        items: list[object] = []
        for part in _parts_of(node):
            if part.type != "spread_element":
                items.append(self.value(part))
            elif isinstance(spread := self.value(part.named_child(0)), list):
                items += spread
            else:
                return COMPUTED
        return items

    def _object(self, node: Node) -> object:
        fields: dict[object, object] = {}
        for part in _parts_of(node):
            if part.type == "shorthand_property_identifier":
                fields[_source_of(part)] = self.value(part)
            elif key := part.child_by_field_name("key"):
                name = _source_of(key) if key.type == "property_identifier" else self.value(key)
                if not isinstance(name, str):
                    return COMPUTED
                fields[name] = self.value(part.child_by_field_name("value"))
            elif isinstance(spread := self.value(part.named_child(0)), dict):
                fields |= spread
            else:
                return COMPUTED
        return fields

    def _named(self, use: Node) -> object:
        name = _source_of(use)
        first = self._mentions[name][0]
        declarator = first.parent
        statement = declarator and declarator.parent
        if not declarator or not statement or declarator.type != "variable_declarator":
            return COMPUTED
        if declarator.child_by_field_name("name") != first or use.start_byte < declarator.end_byte:
            return COMPUTED
        self._followed |= {first.id, use.id}
        value = self.value(declarator.child_by_field_name("value"))
        is_constant = _source_of(statement.child(0)) == "const"
        is_outermost = statement.parent is not None and statement.parent.type == "program"
        if isinstance(value, list | dict) or not (is_constant and is_outermost):
            self._changeable.add(name)
        return value
