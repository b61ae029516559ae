"""Holds new records whose amounts are in another unit than those before. They have no old value to show that."""

from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from statistics import median

from app.delivery.survey.scope import Scope
from app.delivery.survey.signs import OTHER_UNIT
from app.records.codes import Code
from app.records.holds import FEW
from app.records.incoming import NO_ORIGIN
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Problem
from app.records.schema import Schema
from app.records.values.marshaling import Marshaler
from app.store.buffer import holds
from app.store.keys import history

_NEW_COMPARED = 100
_WRITES_COMPARED = 500


async def survey_new_amounts(scope: Scope, schema: Schema) -> None:
    columns = [name for name, column in schema.writable.items() if column.kind == "decimal"]
    if not columns or min(scope.entity.mapped, scope.step.counts.total) <= FEW:
        return
    marshaler, drafts = Marshaler(schema, scope.options), list[Record]()
    # Records that an earlier run has held say nothing about those that have come since.
    async for page in scope.pages(holds.IS_NEW & holds.IS_PENDING):
        for record in page[:_NEW_COMPARED]:
            with suppress(BadRecord):  # Such a record will fail by itself.
                drafts.append(marshaler.draft(decode(record.text), 0, (record.origin or NO_ORIGIN).habits).values)
        break
    if len(drafts) <= FEW:
        return
    writes, _ = await scope.read(history.newest, scope.entity.id, None, 0, _WRITES_COMPARED)
    for column in columns:
        new, old = _amounts(drafts, column), _amounts((write.sent or {} for write in writes), column)
        if min(len(new), len(old)) > FEW and median(new) > max(*old, OTHER_UNIT * median(old)):
            detail = f"In new records, {column} is over {OTHER_UNIT} times what it was in those before, as in cents."
            async for page in scope.pages(holds.IS_NEW):
                await scope.hold((record, Problem(Code.DOUBTFUL_CHANGE, detail, column)) for record in page)


def _amounts(rows: Iterable[Record], column: str) -> list[Decimal]:
    amounts = []
    for row in rows:
        with suppress(ArithmeticError):  # A hook may have sent what is no number.
            amounts.append(abs(Decimal(str(row.get(column)))))
    return [amount for amount in amounts if amount.is_normal()]
