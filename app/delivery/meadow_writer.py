"""The writer of a real run."""

from collections.abc import Sequence

from app.delivery.finder import Location
from app.delivery.finders import RowFinders
from app.delivery.options import Target
from app.delivery.owners import Owners, read_owners
from app.delivery.restores import undo_interrupted
from app.delivery.send_log import SendLog
from app.delivery.sending import BatchSender
from app.delivery.unchanged import drop_repeats
from app.delivery.values import Result, Write
from app.delivery.writer import Report
from app.records.keys import addressed_guid
from app.runs.recorder import RunRecorder
from app.store import Connection, buffer, entities, guid_map, rounded_keys
from app.store.buffer import Conclusion
from app.store.entities import Entity
from app.store.guid_map import Entry


class MeadowWriter:
    def __init__(self, recorder: RunRecorder, finders: RowFinders) -> None:
        self._recorder, self._finders = recorder, finders
        self._send_logs: dict[int, SendLog] = {}

    async def begin_run(self) -> None:
        await undo_interrupted(self._recorder, self._finders)

    async def begin_entity(self, target: Target, repeat_prefix: str | None) -> None:
        entity, options = target.entity, target.options
        self._send_logs[entity.id] = SendLog(self._recorder, entity.id, options.high_water_mark)
        # An earlier attempt may have left Meadow working on a request, which must end before those keys are sent.
        if guids := await self._recorder.database.read(guid_map.in_flight, entity.id):
            await target.finder.reader.settle(guids)
            await self._recorder.write(guid_map.settle, entity.id)
        if repeat_prefix and entity.mapped and options.adapter.perform_upserts and not options.request.force:
            await drop_repeats(self._recorder, target, repeat_prefix)

    def owners(self, connection: Connection, target: Target, locations: Sequence[Location]) -> Owners:
        guid_map.lock_guids(connection, target.entity.name)
        return read_owners(connection, target.entity.name, target.entity.id, locations)

    def reserve(
        self, connection: Connection, target: Target, owners: Owners, writes: Sequence[Write], results: Sequence[Result]
    ) -> None:
        entity = target.entity
        if held := [result.key for result in results if result.outcome == "waiting"]:
            buffer.hold(connection, entity.id, held)
        if owners.rounded:
            adopted = {write.entry.guid for write in writes}
            given_way = [owner.key for owner in owners.rounded if owner.guid in adopted]
            guid_map.forget_keys(connection, entity.id, given_way)
            rounded_keys.remove(connection, entity.id, given_way)
        # A write by GUID changes a row behind its key's back, so that key's next record must not be skipped.
        keys = (*(write.entry.key for write in writes), *(result.key for result in results))
        addresses = filter(None, map(addressed_guid, keys))
        guid_map.clear_hashes(connection, (one for guid in addresses for one in owners.of(guid) if one.guid == guid))
        if writes:
            guid_map.save(connection, entity, [write.entry for write in writes], in_flight=True)
            entities.set_guid_prefix(connection, entity.id, target.finder.rule.prefix)

    async def send(self, target: Target, writes: Sequence[Write], report: Report) -> None:
        sender = BatchSender(target.finder, self._send_logs[target.entity.id], writes)
        try:
            await (sender.delete() if writes[0].taken.is_delete else sender.upsert(bulk=target.options.bulk))
        finally:
            report(sender.results(self._recorder.run_id))

    def save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        guid_map.save(connection, entity, [result.entry for result in results if result.entry])
        final = [_conclusion(result) for result in results if result.is_final]
        buffer.conclude(connection, entity.id, self._recorder.run_id, final)

    async def correct(self, entity: Entity, stale: list[tuple[Entry, Entry]]) -> None:
        """Without this, a lost parent that is posted again would be skipped as unchanged."""
        await self._recorder.write_in(entity.system, guid_map.correct, entity, stale)


def _conclusion(result: Result) -> Conclusion:
    stays = result.outcome if result.outcome == "waiting" or result.outcome == "failed" else None
    return Conclusion(result.key, result.sequence, stays, result.problem)
