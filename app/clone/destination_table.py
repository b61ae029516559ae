"""Makes one table of the destination agree with a page."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from app.clone.cells import Cell
from app.clone.destination import blames_row, cause_of
from app.clone.layout import Layout
from app.clone.scans import ScanPage
from app.clone.tables import existing_columns, in_range
from app.records.codes import Code
from app.records.problems import BadRecord, Problem

_Values = dict[str, Any]


@dataclass
class Applied:
    outcomes: Counter[str] = field(default_factory=Counter)
    failures: dict[int, Problem] = field(default_factory=dict)


class DestinationTable:
    """Rows are inserted or updated by ID. An upsert would overwrite another row where the GUID is unique too."""

    def __init__(self, connection: sa.Connection, layout: Layout, *, keeps_deleted: bool) -> None:
        existing = existing_columns(connection, layout)
        self._layout, self._keeps_deleted = layout, keeps_deleted
        self.exists, self.is_complete = bool(existing), len(existing) == len(layout.columns)
        dialect = connection.dialect.name
        self._cells = [
            Cell.of(column, layout.fields.get(column.name, column.name), existing.get(column.name), dialect)
            for column in layout.columns
            if column.name != layout.id
        ]
        # SQL Server must be told of an identity column before it takes a value for one.
        identity = bool(existing and existing[layout.id].get("identity"))
        id_name = existing[layout.id]["name"] if existing else layout.id
        self._id = sa.Column(id_name, sa.BigInteger, key=layout.id, primary_key=True, autoincrement=identity)
        others: list[sa.Column[Any]] = [
            sa.Column(found["name"], key=name) for name, found in existing.items() if name != layout.id
        ]
        self._table = sa.Table(layout.name, sa.MetaData(), self._id, *others)

    def is_empty(self, connection: sa.Connection) -> bool:
        return not self.exists or connection.scalar(sa.select(self._id).limit(1)) is None

    def count_live(self, connection: sa.Connection) -> int:
        live = sa.select(sa.func.count()).select_from(self._table)
        if self._layout.deleted:
            live = live.where(self._table.c[self._layout.deleted] == sa.literal_column("'0'"))
        return connection.execute(live).scalar_one()

    def apply(self, connection: sa.Connection, page: ScanPage, *, removes: bool, dry_run: bool) -> Applied:
        result, held = Applied(), self._held(connection, list(page.records))
        if removes and self.exists:
            result.outcomes["deleted"] = self._remove(connection, page, dry_run)
        outcomes: dict[int, str] = {}
        new: list[tuple[int, _Values]] = []
        changed: list[tuple[int, _Values]] = []
        for row_id, record in page.records.items():
            if row_id not in held and self._is_deleted(record) and not self._keeps_deleted:
                outcomes[row_id] = "skipped"
                continue
            try:
                wanted = {cell.name: cell.wanted(record) for cell in self._cells}
            except BadRecord as bad:
                result.failures[row_id] = bad.problem
                continue
            outcomes[row_id] = self._outcome(held.get(row_id), wanted)
            if outcomes[row_id] != "unchanged":
                (changed if row_id in held else new).append((row_id, wanted))
        if not dry_run:
            by_id = self._table.update().where(self._id == sa.bindparam("the id"))
            # Updates come first, since one may free a unique value that a new row takes.
            result.failures |= self._write(connection, by_id, "the id", changed)
            result.failures |= self._write(connection, self._table.insert(), self._layout.id, new)
        result.outcomes.update((outcomes | dict.fromkeys(result.failures, "failed")).values())
        return result

    def _is_deleted(self, values: _Values) -> bool:
        return self._layout.deleted is not None and values.get(self._layout.deleted) in (1, "1")

    def _outcome(self, held: _Values | None, wanted: _Values) -> str:
        if held is None:
            return "created"
        if held == wanted:
            return "unchanged"
        return "deleted" if self._is_deleted(wanted) and not self._is_deleted(held) else "updated"

    def _held(self, connection: sa.Connection, ids: list[int]) -> dict[int, _Values]:
        if not ids or not self.exists:
            return {}
        keys = self._table.c.keys()
        rows = connection.execute(sa.select(self._table).where(self._id.in_(ids)))
        return {
            int(stored[self._layout.id]): {cell.name: cell.held(stored.get(cell.name)) for cell in self._cells}
            for stored in (dict(zip(keys, row, strict=True)) for row in rows)
        }

    def _remove(self, connection: sa.Connection, page: ScanPage, dry_run: bool) -> int:
        gone = in_range(self._id, page.after, page.through) & self._id.not_in(list(page.records))
        if dry_run:
            return connection.execute(sa.select(sa.func.count()).where(gone)).scalar_one()
        return connection.execute(self._table.delete().where(gone)).rowcount

    def _write(
        self, connection: sa.Connection, statement: sa.Executable, id_key: str, rows: list[tuple[int, _Values]]
    ) -> dict[int, Problem]:
        """A refused batch is written again by halves, until each refused row stands alone."""
        if not rows:
            return {}
        bound = [
            {id_key: row_id, **{cell.name: cell.bound(values[cell.name]) for cell in self._cells}}
            for row_id, values in rows
        ]
        try:
            with connection.begin_nested():
                connection.execute(statement, bound)
        except sa.exc.DBAPIError as error:
            if not blames_row(error):
                raise
            cause = cause_of(error, connection.engine.url)
        else:
            return {}
        if len(rows) == 1:
            return {rows[0][0]: Problem(Code.WRITE_REFUSED, f"The destination refused the row: {cause}")}
        half = len(rows) // 2
        first = self._write(connection, statement, id_key, rows[:half])
        return first | self._write(connection, statement, id_key, rows[half:])
