"""The connection that history's queries use. `database.py` opens it."""

import sqlite3
from typing import Any


class Connection(sqlite3.Connection):
    """A connection whose queries take their values as arguments, by position or by name."""

    def run(self, query: str, *values: object, **named: object) -> sqlite3.Cursor:
        return self.execute(query, named or values)

    def row(self, query: str, *values: object, **named: object) -> Any:
        """Returns the first row, or None."""
        return self.execute(query, named or values).fetchone()

    def rows(self, query: str, *values: object, **named: object) -> list[Any]:
        return self.execute(query, named or values).fetchall()

    def value(self, query: str, *values: object) -> Any:
        """Returns the first column of the first row, or None."""
        return (self.row(query, *values) or [None])[0]

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.execute(query, values)]
