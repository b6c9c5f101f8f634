"""Reads and checks config.toml. It is imported only if there is one."""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

# A pydantic model would make the same checks, and take three times as long to load.
from pydantic_core import SchemaValidator, ValidationError
from pydantic_core import core_schema as schema

from taskpanel.errors import TaskpanelError, cause
from taskpanel.settings.model import Remote, Settings
from taskpanel.settings.rules import RULES, checked
from taskpanel.text import short_path, suggestion

MAX_BYTES = 64 * 1024

_TEXT = schema.str_schema(strict=True)
_TEXTS = schema.no_info_before_validator_function(
    lambda value: [value] if isinstance(value, str) else value,
    schema.tuple_variable_schema(_TEXT),
)
_BY_TYPE: dict[type, schema.CoreSchema] = {
    bool: schema.bool_schema(),
    # Every number is a length of time, which `checked` parses from a text such as "10m".
    float: schema.union_schema([schema.float_schema(strict=True), _TEXT]),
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
    """Check the TOML and return its values by their names in `Settings`.

    The actions and key names under `[keys]` are checked later, by `check_keys`.
    """
    table = _normalised(_table(contents))
    for name in table:
        if name not in Settings._fields:
            advice = suggestion(name, Settings._fields)
            raise TaskpanelError(f"{name[:60]}: no such setting. {advice}")
    if isinstance(table.get("keys"), dict):
        table["keys"] = _normalised(table["keys"], "keys.")
        for name in table["keys"]:
            if name in RULES:
                raise TaskpanelError(f"keys.{name}: this setting must stand above [keys]")
    try:
        values: dict[str, Any] = _VALIDATOR.validate_python(table)
    except ValidationError as error:
        raise TaskpanelError(_mistake(error.errors()[0]["loc"], table)) from None
    if "keys" in values:
        values["keys"] = tuple(values["keys"].items())
    if "remotes" in table:
        values["remotes"] = _remotes(table["remotes"])
    return values


def _remotes(tables: object) -> tuple[Remote, ...]:
    from taskpanel.settings.remotes import remote_from

    if not (isinstance(tables, dict) and all(isinstance(each, dict) for each in tables.values())):
        raise TaskpanelError("remotes: expected a table for each, that starts with [remotes.NAME]")
    return tuple(
        remote_from(name, _normalised(each, f"remotes.{name[:60]}."))
        for name, each in tables.items()
    )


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
        # Quote the line, since tomllib's message does not name the key.
        number = str(error).rpartition("(at line ")[2].partition(",")[0]
        lines = text.rstrip().split("\n")
        line = lines[min(int(number), len(lines)) - 1 if number.isdigit() else -1]
        raise TaskpanelError(f"not TOML: {error}: {line.strip()[:80]!r}") from None


def _normalised(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the table with its names in lower case, and with underscores for dashes."""
    found: dict[str, Any] = {}
    for written, value in table.items():
        name = written.lower().strip("-").replace("-", "_")
        if name in found:
            raise TaskpanelError(f"{prefix}{written[:60]}: given twice, in two spellings")
        found[name] = value
    return found


def _mistake(place: tuple[int | str, ...], table: dict[str, Any]) -> str:
    name = str(place[0])
    if name != "keys":
        return f"{name}: expected {RULES[name].expected}, not {table[name]!r:.60}"
    if len(place) == 1:
        return "keys: expected a table that starts with [keys]"
    return f'keys.{place[1]!s:.60}: expected a key in quotes, or a list, such as ["j", "down"]'
