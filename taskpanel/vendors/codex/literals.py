"""Reads the value of a JavaScript literal from its syntax tree. Nothing is run."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

# Stands for any value, or part of one, that only running the script would tell.
COMPUTED = object()
# Constants can double a value at each line.
MAX_VALUES = 100_000
MAX_TEXT = 2**16

_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0"}


def source_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def parts_of(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def walk(root: Node) -> Iterator[Node]:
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
        pieces = [json.loads(source_of(node))]
    except ValueError:
        parts = node.named_children
        if any(part.type == "template_substitution" for part in parts):
            return COMPUTED
        pieces = [
            _unescaped(source_of(p)) if p.type == "escape_sequence" else source_of(p) for p in parts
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
        for node in walk(self._root):
            if node.type in _NAMES:
                mentions[source_of(node)].append(node)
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
            case "array":
                return self._array(node)
            case "object":
                return self._object(node)
            case "parenthesized_expression":
                return self.value(next(iter(parts_of(node)), None))
            case "binary_expression" if source_of(node.child_by_field_name("operator")) == "+":
                left, right = (self.value(node.child_by_field_name(s)) for s in ("left", "right"))
                if isinstance(left, str) and isinstance(right, str):
                    return left + right if len(left) + len(right) <= MAX_TEXT else COMPUTED
            case "identifier" | "shorthand_property_identifier":
                return self._named(node)
        return COMPUTED

    def _array(self, node: Node) -> object:
        items: list[object] = []
        for part in parts_of(node):
            if part.type != "spread_element":
                items.append(self.value(part))
            elif isinstance(spread := self.value(part.named_child(0)), list):
                items += spread
            else:
                return COMPUTED
        return items

    def _object(self, node: Node) -> object:
        fields: dict[object, object] = {}
        for part in parts_of(node):
            if part.type == "shorthand_property_identifier":
                fields[source_of(part)] = self.value(part)
            elif key := part.child_by_field_name("key"):
                name = source_of(key) if key.type == "property_identifier" else self.value(key)
                if not isinstance(name, str):
                    return COMPUTED
                fields[name] = self.value(part.child_by_field_name("value"))
            elif isinstance(spread := self.value(part.named_child(0)), dict):
                fields |= spread
            else:
                return COMPUTED
        return fields

    def _named(self, use: Node) -> object:
        name = source_of(use)
        first = self._mentions[name][0]
        declarator = first.parent
        statement = declarator and declarator.parent
        if not declarator or not statement or declarator.type != "variable_declarator":
            return COMPUTED
        if declarator.child_by_field_name("name") != first or use.start_byte < declarator.end_byte:
            return COMPUTED
        self._followed |= {first.id, use.id}
        value = self.value(declarator.child_by_field_name("value"))
        is_constant = source_of(statement.child(0)) == "const"
        is_outermost = statement.parent is not None and statement.parent.type == "program"
        if isinstance(value, list | dict) or not (is_constant and is_outermost):
            self._changeable.add(name)
        return value
