"""Keeps an agent's home folder as one JSON file, cut to the files and fields that we read.

A recording maps each file's path under the home to its content: `lines` of JSON, one `json`
value, `text`, or the `tables` of a database.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from taskpanel.agents import registry
from taskpanel.clock import Clock
from taskpanel.settings.model import Settings
from tests.support.homes import Home

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "contract"
_MOST_TEXT_BYTES = 1000


def provider_of(kind):
    """Returns the vendor's provider for the folder that HOME names."""
    return Home(kind, registry.TOOLS[kind].homes(Settings())[0], Clock())


def batches_of(kind):
    provider = provider_of(kind)
    return [batch for each in provider.transcripts() for batch in provider.events(each, None)]


def load(name):
    return json.loads((RECORDINGS / f"{name}.json").read_text(encoding="utf-8"))


def save(name, files):
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{name}.json").write_text(json.dumps(files, indent=1) + "\n", encoding="utf-8")


def unpack(files, home):
    for name, content in files.items():
        path = home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "tables" in content:
            _write_database(path, content["tables"])
        elif "lines" in content:
            lines = (json.dumps(each, separators=(",", ":")) + "\n" for each in content["lines"])
            path.write_text("".join(lines))
        else:
            path.write_text(content["text"] if "text" in content else json.dumps(content["json"]))


def pack(kind, home):
    """Reads the vendor's folder. Of a file's fields, none is dropped yet."""
    files = {}
    for path in sorted(provider_of(kind).home.rglob("*")):
        name = str(path.relative_to(home))
        with suppress(OSError, ValueError):
            if path.suffix == ".jsonl":
                files[name] = {"lines": list(map(json.loads, path.read_bytes().splitlines()))}
            elif path.suffix == ".json":
                files[name] = {"json": json.loads(path.read_bytes())}
            elif path.suffix in (".db", ".sqlite"):
                files[name] = {"tables": _read_database(path)}
            elif path.is_file() and path.stat().st_size <= _MOST_TEXT_BYTES:
                files[name] = {"text": path.read_text()}
    return files


def cut(kind, files, scratch):
    """Drops every file, record and field without which the events stay the same.

    That leaves out the vendor's own prompts, and it needs no list of fields for each vendor.
    """
    os.environ["HOME"] = str(scratch)

    def reading():
        shutil.rmtree(scratch, ignore_errors=True)
        unpack(files, scratch)
        return [(batch.info, event) for batch in batches_of(kind) for event in batch.events]

    def is_same():
        try:
            return reading() == whole
        except Exception:
            return False

    whole = reading()
    _drop_unneeded(files, is_same)
    return files


def _drop_unneeded(value, is_same):
    if isinstance(value, dict):
        for key in list(value):
            before = dict(value)
            del value[key]
            if not is_same():
                value.clear()
                value.update(before)
    elif isinstance(value, list):
        for index in reversed(range(len(value))):
            dropped = value.pop(index)
            if not is_same():
                value.insert(index, dropped)
    else:
        return
    for inner in value.values() if isinstance(value, dict) else value:
        _drop_unneeded(inner, is_same)


def _read_database(path):
    def parsed(cell):
        is_json = isinstance(cell, str) and cell.startswith(("{", "["))
        return json.loads(cell) if is_json else None if isinstance(cell, bytes) else cell

    tables = {}
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        for (name,) in database.execute(query).fetchall():
            found = database.execute(f'SELECT * FROM "{name}"')
            columns = [each[0] for each in found.description]
            rows = [dict(zip(columns, map(parsed, row), strict=True)) for row in found]
            tables[name] = {"columns": columns, "rows": rows}
    return tables


def _write_database(path, tables):
    def stored(cell):
        return json.dumps(cell, separators=(",", ":")) if isinstance(cell, dict | list) else cell

    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for name, table in tables.items():
            columns = table["columns"]
            database.execute(f'CREATE TABLE "{name}" ({", ".join(map(json.dumps, columns))})')
            rows = ([stored(row.get(each)) for each in columns] for row in table.get("rows", ()))
            marks = ", ".join("?" * len(columns))
            database.executemany(f'INSERT INTO "{name}" VALUES ({marks})', rows)
