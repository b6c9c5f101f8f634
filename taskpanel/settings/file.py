"""Reads and checks config.toml. It is imported only if there is one."""

import tomllib
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

# A model would check the same, and take three times as long to load.
from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from taskpanel.errors import TaskpanelError, cause
from taskpanel.settings.model import Settings
from taskpanel.settings.rules import RULES, checked
from taskpanel.text import short_path

MAX_BYTES = 64 * 1024

_TEXT = schema.str_schema(strict=True)
_TEXTS = schema.no_info_before_validator_function(
    lambda value: [value] if isinstance(value, str) else value,
    schema.tuple_variable_schema(_TEXT),
)
_BY_TYPE: dict[type, schema.CoreSchema] = {
    bool: schema.bool_schema(),
    # In quotes too, but `true` is no number.
    float: schema.union_schema(
        [schema.float_schema(strict=True), schema.chain_schema([_TEXT, schema.float_schema()])]
    ),
    str: _TEXT,
    tuple: _TEXTS,
}
_FIELDS = {name: _BY_TYPE[rule.type] for name, rule in RULES.items()}
_FIELDS["pane_size"] = schema.str_schema(coerce_numbers_to_str=True)
_FIELDS = {
    name: schema.no_info_after_validator_function(partial(checked, name), field)
    for name, field in _FIELDS.items()
}
_FIELDS["keys"] = schema.dict_schema(_TEXT, _TEXTS)
_VALIDATOR = SchemaValidator(
    schema.typed_dict_schema(
        {name: schema.typed_dict_field(field, required=False) for name, field in _FIELDS.items()}
    )
)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        return parse_settings(_contents(path))
    except TaskpanelError as error:
        raise TaskpanelError(f"{short_path(path)}: {error}") from None


def parse_settings(contents: bytes) -> dict[str, Any]:
    """The settings that it names, by their names in `Settings`."""
    table = _respelt(_table(contents), Settings._fields, "")
    if isinstance(table.get("keys"), dict):
        table["keys"] = _respelt(table["keys"], _action_names(), "keys.")
    try:
        values: dict[str, Any] = _VALIDATOR.validate_python(table)
    except ValidationError as error:
        raise TaskpanelError(_mistake(error.errors()[0]["loc"], table)) from None
    if "keys" in values:
        from taskpanel.settings.keys import check_bindings

        values["keys"] = tuple(values["keys"].items())
        check_bindings(values["keys"])
    return values


def _contents(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise TaskpanelError("not a regular file")
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TaskpanelError(cause(error)) from None


def _table(contents: bytes) -> dict[str, Any]:
    if len(contents) > MAX_BYTES:
        raise TaskpanelError(f"larger than {MAX_BYTES >> 10} KiB")
    try:
        text = contents.decode("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeError:
        raise TaskpanelError("not UTF-8: save it in that encoding") from None
    except RecursionError:
        raise TaskpanelError("nested too deeply") from None
    except ValueError as error:
        # The line shows the key, which tomllib does not name.
        number = str(error).rpartition("(at line ")[2].partition(",")[0]
        lines = text.rstrip().split("\n")
        line = lines[min(int(number), len(lines)) - 1 if number.isdigit() else -1]
        raise TaskpanelError(f"not TOML: {error}: {line.strip()[:80]!r}") from None


def _action_names() -> list[str]:
    from taskpanel.settings.keys import ACTIONS

    return [action.name for action in ACTIONS]


def _respelt(table: dict[str, Any], known: Collection[str], prefix: str) -> dict[str, Any]:
    """Letter case does not count, and a flag's dashes do as well as underscores."""
    found: dict[str, Any] = {}
    for written, value in table.items():
        name = written.lower().strip("-").replace("-", "_")
        if name not in known:
            raise TaskpanelError(f"{prefix}{written[:60]}: {_unknown(name, known, prefix)}")
        if name in found:
            raise TaskpanelError(f"{prefix}{written}: given twice, in two spellings")
        found[name] = value
    return found


def _unknown(name: str, known: Collection[str], prefix: str) -> str:
    import difflib

    if prefix and name in RULES:
        return "this setting must stand above [keys]"
    close = difflib.get_close_matches(name[:60], known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(known)}"
    return f"no such {'action' if prefix else 'setting'}. {advice}"


def _mistake(place: tuple[int | str, ...], table: dict[str, Any]) -> str:
    name = str(place[0])
    if name != "keys":
        return f"{name}: expected {RULES[name].expected}, not {table[name]!r:.60}"
    if len(place) == 1:
        return "keys: expected a table that starts with [keys]"
    return f'keys.{place[1]}: expected a key in quotes, or a list of them, such as ["j", "down"]'
