"""A revert undoes its run's merges first, so that each row and each link is found under its old key again."""

from msgspec.structs import replace

from app.delivery.record import merges
from app.delivery.run import Delivery
from app.records.codes import Code
from app.records.problems import Problem, quoted
from app.repair.dependents import Dependents
from app.repair.reversal import FORCE
from app.repair.trail import cancelled_runs
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history
from app.store.keys.guid_map import Entry
from app.store.keys.history import Merge, PastWrite

_PAGE = 500


class Unmerger:
    """The revert of a revert makes the merges again."""

    def __init__(self, delivery: Delivery, entity: Entity, dependents: Dependents) -> None:
        self._delivery, self._recorder, self._entity, self._dependents = delivery, delivery.recorder, entity, dependents
        self._request, self._options = delivery.recorder.request, delivery.system.options_for(entity.name)

    async def run(self, before_id: int, phase: int) -> None:
        read, run_id = self._recorder.database.read, self._request.run or ""
        while page := await read(history.merges_of_run, run_id, self._entity.id, before_id, _PAGE):
            before_id = page[-1].change.id
            renamed = [
                merge.new for write in page if (merge := write.merge) and merge.takes_row and not merge.is_undone
            ]
            needed = set() if self._request.force else await self._dependents.of_keys(self._entity, renamed)
            await self._recorder.write(self._undo_page, page, needed, f"{phase} {before_id}")
            await self._recorder.cancellation.check()
        self._delivery.state.resolver.forget()

    def _undo_page(self, connection: Connection, page: list[PastWrite], needed: set[str], cursor: str) -> None:
        entity, unmerged = self._entity, self._dependents.unmerged
        for write, merge in ((write, write.merge) for write in page if write.merge):
            alias = aliases.direct(connection, entity.system, entity.name, [merge.old]).get(merge.old)
            is_due = alias is None if merge.is_undone else alias is not None and alias.target == merge.new
            problem = self._objection(connection, write, merge, needed) if is_due and merge.takes_row else None
            key = merge.old if merge.is_undone else merge.new
            if is_due and not problem:
                unmerged.add((entity.name, merge.old))
                if not self._request.dry_run:
                    opposite = replace(merge, is_undone=not merge.is_undone)
                    merges.apply(
                        connection, entity, self._recorder.claim, [opposite], has_history=self._options.history_days > 0
                    )
            outcome = "failed" if problem else "updated" if is_due and merge.takes_row else "unchanged"
            if merge.guids is None:  # Otherwise the delete of the old key's row counts for it.
                found = [(key, problem)] if problem else []
                self._recorder.count(connection, entity.name, {outcome: 1}, found, {key: outcome})
        self._recorder.set_cursor(connection, entity.name, cursor)

    def _objection(self, connection: Connection, write: PastWrite, merge: Merge, needed: set[str]) -> Problem | None:
        entity, unmerged = self._entity, self._dependents.unmerged
        giver, taker = (merge.old, merge.new) if merge.is_undone else (merge.new, merge.old)
        if self._request.dry_run and (entity.name, giver) in unmerged:  # A real run would have given it the row back.
            return None
        entries = guid_map.by_keys(connection, entity.id, [giver, taker])
        subject = f"The key {quoted(giver)} has taken the row of {quoted(taker)}"
        if (
            giver not in entries
            or entries[giver].guid != write.change.guid
            or entries.get(taker, Entry("", "")).is_live
        ):
            return Problem(
                Code.CHANGED_SINCE, f"{subject}, and one of them has another by now. Revert that change first."
            )
        if self._request.force or merge.is_undone:
            return None
        merged = aliases.direct(
            connection, entity.system, entity.name, aliases.leading_to(connection, entity, [giver]).get(giver, ())
        )
        others = (key for key, alias in merged.items() if alias.target == giver and key != taker)
        if (
            giver in needed
            or any((entity.name, key) not in unmerged for key in others)
            or self._is_posted_since(connection, giver, write)
        ):
            return Problem(Code.CHANGED_SINCE, f"{subject}, and later records use that key. {FORCE}")
        return None

    def _is_posted_since(self, connection: Connection, key: str, merge: PastWrite) -> bool:
        heads = history.heads(connection, self._entity.id, [key]).get(key, [])
        cancelled = cancelled_runs(heads, [merge.change.run_id])
        later = (head.id for head in heads if head.id > merge.change.id and head.run_id not in cancelled)
        return any(write.is_post for write in history.by_ids(connection, later).values())
