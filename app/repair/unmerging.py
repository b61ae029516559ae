"""A revert undoes its run's merges. The revert of a revert makes them again."""

from collections.abc import AsyncIterator, Collection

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
from app.store.keys.aliases import Alias
from app.store.keys.history import Merge, PastWrite

_PAGE = 500
_NEWEST = 2**63 - 1
_LATE_POSTS = "Later posts of this key went to {}. Check that row, or revert their runs."
_STAYS = "The key stays merged into {}, since its own row is not live."

_Page = list[tuple[PastWrite, Merge]]


class Unmerger:
    def __init__(self, delivery: Delivery, entity: Entity, dependents: Dependents) -> None:
        self._recorder, self._resolver = delivery.recorder, delivery.state.resolver
        self._read = delivery.system.database.read
        self._entity, self._dependents = entity, dependents
        self._request, self._options = delivery.recorder.request, delivery.system.options_for(entity.name)

    async def change_keys(self, before_id: int, phase: int) -> None:
        """This comes before any write, so that each row and each link is found under its old key again."""
        async for page, last_id in self._pages(before_id):
            page = [(write, merge) for write, merge in page if merge.guids is None or merge.is_undone]
            renamed = [merge.new for _, merge in page if merge.takes_row and not merge.is_undone]
            needed = set() if self._request.force else await self._dependents.of_keys(self._entity, renamed)
            await self._recorder.write(self._change_keys, page, needed, f"{phase} {last_id}")

    async def separate_rows(self) -> None:
        """A key whose row was deleted by its merge stays an alias until that row is back, or its children would
        link to a deleted row.
        """
        async for page, _ in self._pages(_NEWEST):
            with_two_rows = [merge for _, merge in page if merge.guids and not merge.is_undone]
            await self._recorder.write(self._separate, with_two_rows)

    async def still_renamed(self, keys: Collection[str]) -> set[str]:
        """The parts of a composite key are columns, so the row of one that keeps its new name keeps its values too."""
        merged = await self._read(aliases.leading_to, self._entity, keys) if self._entity.key_fields else {}
        failed = self._dependents.not_reverted
        return {key for key, olds in merged.items() if any((self._entity.name, old) in failed for old in olds)}

    async def _pages(self, before_id: int) -> AsyncIterator[tuple[_Page, int]]:
        run_id, entity = self._request.run or "", self._entity
        while entity.has_aliases and (
            writes := await self._read(history.merges_of_run, run_id, entity.id, before_id, _PAGE)
        ):
            before_id = writes[-1].change.id
            yield [(write, write.merge) for write in writes if write.merge], before_id
            self._resolver.forget()
            await self._recorder.cancellation.check()

    def _change_keys(self, connection: Connection, page: _Page, needed: set[str], cursor: str) -> None:
        for write, merge in page:
            is_due = self._is_due(merge, self._alias(connection, merge.old))
            problem = self._objection(connection, write, merge, needed) if is_due and merge.takes_row else None
            if problem:
                self._dependents.not_reverted.add((self._entity.name, merge.old))
            elif is_due:
                self._flip(connection, merge)
            outcome = "failed" if problem else "updated" if is_due and merge.takes_row else "unchanged"
            if merge.guids is None:  # Otherwise the write to the old key's row counts for it.
                found = [(merge.old, problem)] if problem else []
                self._recorder.count(connection, self._entity.name, {outcome: 1}, found, {merge.old: outcome})
        self._recorder.set_cursor(connection, self._entity.name, cursor)

    def _separate(self, connection: Connection, page: list[Merge]) -> None:
        entity, not_reverted = self._entity, self._dependents.not_reverted
        for merge in page:
            alias = self._alias(connection, merge.old)
            entries = guid_map.by_guid(connection, entity, merge.guids[0]) if merge.guids else []
            is_back = any(entry.is_live for entry in entries)
            if self._request.dry_run:
                is_back = self._options.perform_upserts and (entity.name, merge.old) not in not_reverted
            if not (alias and self._is_due(merge, alias)):
                continue
            if is_back:
                self._flip(connection, merge)
            if alias.has_posts or not is_back:
                detail = (_LATE_POSTS if is_back else _STAYS).format(quoted(merge.new))
                self._recorder.count(connection, entity.name, {}, [(merge.old, Problem(Code.MERGED, detail))])

    def _alias(self, connection: Connection, key: str) -> Alias | None:
        return aliases.direct(connection, self._entity.system, self._entity.name, [key]).get(key)

    def _is_due(self, merge: Merge, alias: Alias | None) -> bool:
        """An earlier revert may have done this, and a later run may have merged the key anew."""
        return alias is None if merge.is_undone else alias is not None and alias.run_id == merge.run_id

    def _flip(self, connection: Connection, merge: Merge) -> None:
        entity, dependents = self._entity, self._dependents
        (dependents.merged_again if merge.is_undone else dependents.unmerged).add((entity.name, merge.old))
        if not self._request.dry_run:
            opposite = replace(merge, is_undone=not merge.is_undone)
            has_history = self._options.history_days > 0
            merges.apply(connection, entity, self._recorder.claim, [opposite], has_history=has_history)
        elif merge.guids:
            for entry in guid_map.by_guid(connection, entity, merge.guids[merge.is_undone])[:1]:
                self._resolver.assume(entity.name, entry._replace(key=merge.old, guid=merge.guids[0], deleted=False))

    def _objection(self, connection: Connection, write: PastWrite, merge: Merge, needed: set[str]) -> Problem | None:
        entity, dependents = self._entity, self._dependents
        giver, taker = (merge.old, merge.new) if merge.is_undone else (merge.new, merge.old)
        entries = guid_map.by_keys(connection, entity.id, [giver, taker])
        if self._request.dry_run and giver not in entries and (dependents.unmerged or dependents.merged_again):
            return None  # It is part of a chain, whose last step a real run would have undone by now.
        subject = f"The key {quoted(giver)} has taken the row of {quoted(taker)}"
        giver_has_row = giver in entries and entries[giver].guid == write.change.guid
        if not giver_has_row or (taker in entries and entries[taker].is_live):
            detail = f"{subject}, and one of them has another by now. Revert that change first."
            return Problem(Code.CHANGED_SINCE, detail)
        if self._request.force or merge.is_undone:
            return None
        is_in_use = giver in needed or self._is_merged_into(connection, merge)
        if is_in_use or self._is_posted_since(connection, giver, write):
            return Problem(Code.CHANGED_SINCE, f"{subject}, and other records use that key. {FORCE}")
        return None

    def _is_merged_into(self, connection: Connection, merge: Merge) -> bool:
        keys = aliases.leading_to(connection, self._entity, [merge.new]).get(merge.new, ())
        found = aliases.direct(connection, self._entity.system, self._entity.name, keys).values()
        return any(alias.target == merge.new and alias.run_id != merge.run_id for alias in found)

    def _is_posted_since(self, connection: Connection, key: str, merge: PastWrite) -> bool:
        heads = history.heads(connection, self._entity.id, [key]).get(key, [])
        cancelled = cancelled_runs(heads, [merge.change.run_id])
        later = (head.id for head in heads if head.id > merge.change.id and head.run_id not in cancelled)
        return any(write.is_post for write in history.by_ids(connection, later).values())
