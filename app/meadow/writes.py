"""Writing one entity, a try at a time."""

from contextlib import suppress
from functools import partial

from app.meadow import traits
from app.meadow.errors import DatabaseHungUp, GuidInUse, MeadowFailure, TryAgain
from app.meadow.reads import MeadowRow, TableReader
from app.meadow.transport.client import BeforeSending
from app.meadow.transport.replies import Reply, is_echoed_refusal
from app.records.codes import Code
from app.records.fields import MERGE_FIELD
from app.records.jsonio import Record
from app.records.problems import BadRecord, quoted
from app.records.values.stored_values import is_stored_as


class TableWriter:
    def __init__(self, reader: TableReader, before: BeforeSending | None = None) -> None:
        self._send = partial(reader.session.send, before=before)
        self._reader, self._session, self._entity = reader, reader.session, reader.schema.entity

    async def upsert(self, records: list[Record], *, bulk: bool) -> list[MeadowRow]:
        """Return the rows known to be written. Meadow leaves out the others, or echoes them, without saying why."""
        if bulk:
            reply = await self._send("PUT", f"{self._entity}/Upserts", records)
            rows = reply.body
        else:
            reply = await self._send("PUT", f"{self._entity}/Upsert", records[0])
            rows = [reply.body]
        if reply.ok and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return await self._written(records, rows) if bulk else [self._reader.row(rows[0])]
        is_refusal = reply.code or reply.is_echo or reply.hides_cause or "upsert" in reply.cause.lower()
        if reply.status in (400, 403, 409, 413, 422) or (is_refusal and not bulk):
            return []
        raise self._session.unexpected(reply)

    async def create_all(self, records: list[Record]) -> list[MeadowRow]:
        """A bulk create spares Meadow the upsert's first read of each row. A refused row comes back with an error."""
        reply = await self._send("POST", f"{self._entity}s", records)
        if reply.ok and isinstance(reply.body, list) and all(isinstance(row, dict) for row in reply.body):
            return await self._written(records, [row for row in reply.body if not row.get("Error")])
        if reply.status in (400, 403, 405, 409, 413, 422) or reply.lacks_route:
            return []
        raise self._session.unexpected(reply)

    async def _written(self, sent: list[Record], replied: list[Record]) -> list[MeadowRow]:
        """An echo in a batch may show no error, but it lacks a stamp, and a create's an ID. In doubt, we read."""
        schema = self._reader.schema
        by_guid = {record[schema.guid_name]: record for record in sent}
        rows, doubtful = list[MeadowRow](), list[MeadowRow]()
        for answer in replied:
            if is_echoed_refusal(answer) or (
                not answer.get(schema.id_name) and answer.get(schema.guid_name) in by_guid
            ):
                continue
            row = self._reader.row(answer)
            record = by_guid.get(row.guid)
            is_evident = row.stamp or record is None or (schema.id_name not in record and not schema.is_stamped)
            (rows if is_evident else doubtful).append(row)
        reader = self._reader.with_columns(name for row in doubtful for name in by_guid[row.guid])
        stored = await reader.by_ids(row.id for row in doubtful)
        found = (stored[row.id] for row in doubtful if row.id in stored and stored[row.id].guid == row.guid)
        return rows + [row._replace(values=None) for row in found if self._holds(row, by_guid[row.guid])]

    def _holds(self, row: MeadowRow, record: Record) -> bool:
        columns, values = self._reader.schema.writable, row.values or {}
        names = record.keys() & columns.keys()
        return not row.deleted and all(
            name in values and is_stored_as(columns[name], record[name], values[name]) for name in names
        )

    async def write_alone(self, record: Record) -> MeadowRow:
        """A plain create or update names the cause of a refusal. A create on an unreadable table crashes Meadow,
        so a lookup must come right before."""
        is_update = self._reader.schema.id_name in record
        reply = await self._send("PUT" if is_update else "POST", self._entity, record)
        if reply.hides_cause:  # On such a server, it is the upsert that names it.
            reply = await self._send("PUT", f"{self._entity}/Upsert", record)
        if reply.ok and isinstance(reply.body, dict):
            return self._reader.row(reply.body)
        if reply.status == 404:
            raise TryAgain(f"Meadow at {self._session.url} lost sight of a row of {self._entity}.")
        if reply.code in traits.HANG_UP_CODES:
            raise DatabaseHungUp(f"Meadow at {self._session.url} answered {reply}.")
        if not is_update and reply.status == 500 and reply.body == {}:
            raise GuidInUse(f"Meadow at {self._session.url} answered {reply}.")
        raise self._refusal(reply, await self._deleted_holder(reply, record))

    async def _deleted_holder(self, reply: Reply, record: Record) -> str | None:
        """A deleted row keeps its unique values, and nobody who looks into Meadow can see it."""
        schema = self._reader.schema
        if not (schema.soft_deletes and traits.DUPLICATE.search(reply.cause)):
            return None
        for name in record.keys() & schema.writable.keys():
            value = str(record[name])
            is_named = name in reply.cause or f"'{value}'" in reply.cause
            with suppress(MeadowFailure):  # The refusal stands without this hint.
                if is_named and value and "~" not in value and (row := await self._reader.deleted_with(name, value)):
                    return (
                        f"The deleted row with ID {row.id} and GUID {quoted(row.guid)} still has this {name}. To give "
                        f"that row to this key, post its old key with {MERGE_FIELD}."
                    )
        return None

    async def delete(self, row_id: int) -> bool:
        """False is Meadow's 404, which can mean a deleted row or a database that is down."""
        return self._counted(await self._send("DELETE", f"{self._entity}/{row_id}"))

    async def undelete(self, row_id: int) -> bool:
        reply = await self._send("GET", f"{self._entity}/Undelete/{row_id}")
        if reply.lacks_route:
            detail = (
                f"The row with ID {row_id} is deleted, and this Meadow has no Undelete, which came with "
                "meadow-endpoints 3.0.7. Set the row's Deleted to 0 in its database and retry, or discard the record."
            )
            raise BadRecord(Code.CANNOT_RESTORE, detail)
        return self._counted(reply)

    def _counted(self, reply: Reply) -> bool:
        if reply.status == 404:
            return False
        if reply.ok and isinstance(reply.body, dict) and "Count" in reply.body:
            return bool(reply.body["Count"])
        if reply.hides_cause:
            raise BadRecord(Code.REFUSED, "Meadow refused this, and gives the cause only in its log.")
        # Without a code, a 500 here is no evidence against the record.
        raise self._refusal(reply) if reply.code or reply.status < 500 else self._session.unexpected(reply)

    def _refusal(self, reply: Reply, hint: str | None = None) -> Exception:
        is_unexplained = reply.status >= 500 and not (reply.cause or reply.code)
        if reply.ok or is_unexplained or traits.is_outage(reply.code, reply.cause):
            return self._session.unexpected(reply)
        column = traits.NAMED_COLUMN.search(reply.cause)
        known = self._reader.schema.columns.get(column[1].casefold()) if column else None
        detail = f"Meadow refused the record: {reply.cause or reply}" + (f" ({reply.code})." if reply.code else "")
        if known and known.kind == "text" and "datetime" in reply.cause:
            detail += f" The schema does not show that {known.name} is a date: name it in DateFields."
        if remedy := hint or traits.remedy_for(reply.cause):
            detail = f"{detail.rstrip('.')}. {remedy}"
        return BadRecord(Code.REFUSED, detail, known.name if known else None)
