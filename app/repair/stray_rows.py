"""Names the live rows that have our GUID prefix, and that no key holds. No run would ever update or delete them."""

from collections.abc import Sequence

from app.delivery.locate.finder import RowFinder
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.identity.guids import GuidRule
from app.records.problems import Problem, quoted
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.entities import Entity
from app.store.keys.holders import holders
from app.systems import System

DONE = " "  # This cursor, which no key can be, tells a run that resumes that an entity is finished.
_REMEDY = "Post its key, or delete the row."


async def name_stray_rows(system: System, recorder: RunRecorder, entity: Entity, finder: RowFinder) -> None:
    rule, last_id = finder.rule, 0
    others = [other.guid_rule(entity.name) for other in system.systems.values()]
    while rule.common_start and (rows := await finder.reader.live_under(rule.common_start, last_id)):
        last_id = rows[-1].id
        if strays := await system.database.read(_unheld, entity, [row for row in rows if _is_ours(row, rule, others)]):
            details = (f"The row {quoted(row.guid)}, with ID {row.id}, belongs to no key. {_REMEDY}" for row in strays)
            found = [(None, Problem(Code.STRAY_ROW, detail)) for detail in details]
            await recorder.write(recorder.count, entity.name, {}, found)
        await recorder.cancellation.check()
    await recorder.write(recorder.set_cursor, entity.name, DONE)


def _is_ours(row: MeadowRow, rule: GuidRule, others: Sequence[GuidRule]) -> bool:
    """Another system's prefix may start with ours."""
    return rule.prefix_match(row.guid) >= max(1, *(other.prefix_match(row.guid) for other in others))


def _unheld(connection: Connection, entity: Entity, rows: Sequence[MeadowRow]) -> list[MeadowRow]:
    held = {holder.guid for holder in holders(connection, entity.name, (row.guid for row in rows))}
    return [row for row in rows if row.guid not in held]
