"""Writing one entity, a try at a time."""

from functools import partial

from app.meadow.client import BeforeSending
from app.meadow.errors import DatabaseHungUp, TryAgain
from app.meadow.reads import MeadowRow, TableReader
from app.meadow.replies import Reply
from app.records.jsonio import Record
from app.records.problems import BadRecord


class TableWriter:
    def __init__(self, reader: TableReader, before: BeforeSending | None = None) -> None:
        self._send = partial(reader.session.send, before=before)
        self._reader, self._session, self._entity = reader, reader.session, reader.schema.entity

    async def upsert(self, records: list[Record], *, bulk: bool) -> list[MeadowRow]:
        """The rows that Meadow confirms. It leaves out the others without saying why."""
        if bulk:
            reply = await self._send("PUT", f"{self._entity}/Upserts", records)
            rows = reply.body
        else:
            reply = await self._send("PUT", f"{self._entity}/Upsert", records[0])
            rows = [reply.body]
        if reply.ok and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return list(map(self._reader.row, rows))
        if reply.status in (400, 403, 409, 413, 422) or (not bulk and (reply.code or "upsert" in reply.cause.lower())):
            return []
        raise self._session.unexpected(reply)

    async def write_alone(self, record: Record) -> MeadowRow:
        """Create or update, which name the cause of a refusal. A create on an unreadable table crashes Meadow,
        so a lookup must come right before."""
        reply = await self._send("PUT" if self._reader.schema.id_name in record else "POST", self._entity, record)
        if reply.ok and isinstance(reply.body, dict):
            return self._reader.row(reply.body)
        if reply.status == 404:
            raise TryAgain(f"Meadow at {self._session.url} lost sight of a row of {self._entity}.")
        if reply.code in self._session.traits.hang_up_codes:
            raise DatabaseHungUp(f"Meadow at {self._session.url} answered {reply}.")
        raise self._refusal(reply)

    async def delete(self, row_id: int) -> bool:
        """False is Meadow's 404, which can mean a deleted row or a database that is down."""
        return self._counted(await self._send("DELETE", f"{self._entity}/{row_id}"))

    async def undelete(self, row_id: int) -> bool:
        return self._counted(await self._send("GET", f"{self._entity}/Undelete/{row_id}"))

    def _counted(self, reply: Reply) -> bool:
        if reply.status == 404:
            return False
        if reply.ok and isinstance(reply.body, dict) and "Count" in reply.body:
            return bool(reply.body["Count"])
        # Without a code, a 500 here is no evidence against the record.
        raise self._refusal(reply) if reply.code or reply.status < 500 else self._session.unexpected(reply)

    def _refusal(self, reply: Reply) -> Exception:
        traits, is_unexplained = self._session.traits, reply.status >= 500 and not (reply.cause or reply.code)
        if reply.ok or is_unexplained or traits.outage_codes.fullmatch(reply.code):
            return self._session.unexpected(reply)
        column = traits.named_column.search(reply.cause)
        known = self._reader.schema.columns.get(column[1].casefold()) if column else None
        detail = f"Meadow refused the record: {reply.cause or reply}" + (f" ({reply.code})." if reply.code else "")
        if known and known.kind == "text" and "datetime" in reply.cause:
            detail += f" The schema does not show that {known.name} is a date: name it in DateFields."
        return BadRecord("refused", detail, known.name if known else None)
