"""Looks up a page's keys, has `decision` choose their rows, and stores that before anything is sent."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from msgspec.structs import replace

from app.delivery.identify.blanks import Written
from app.delivery.identify.decision import Identified, columns_before, identify
from app.delivery.identify.match_choice import first_of_each, goes_last
from app.delivery.identify.matching import CompetingKeys, RowMatcher
from app.delivery.identify.returning_rows import Located, with_kept_values
from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.finder import FirstLoad, KeyQuery
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled
from app.delivery.model.writer import Writer
from app.delivery.prepare.delete_guard import DeleteGuard
from app.records.codes import Code
from app.records.fields import Fields
from app.records.problems import Problem
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.keys import kept

Defer = Callable[[Marshaled], None]

_COMPETITION_PAUSE = 0.2
_COMPETITION_PATIENCE = 10
_PENDING = "Another system is creating a row that this key would match. Run that system, and then this one again."


class Identifier:
    """`drain` waits until all writes so far have ended, and are recorded."""

    def __init__(
        self,
        recorder: RunRecorder,
        writer: Writer,
        target: Target,
        matcher: RowMatcher,
        resolver: ReferenceResolver,
        drain: Callable[[], Awaitable[None]],
    ) -> None:
        self._recorder, self._writer, self._target = recorder, writer, target
        self._matcher, self._resolver, self._drain = matcher, resolver, drain
        entity, options = target.entity, target.options
        self._fields = Fields(entity.name, options.adapter)
        self._first_load = FirstLoad(target.finder, is_possible=options.bulk and not entity.mapped)
        self._guard = DeleteGuard(options.delete_budget, entity, options.adapter)

    async def rounds(self, records: Sequence[Marshaled], defer: Defer | None = None) -> AsyncIterator[Identified]:
        """Send each round's writes before asking for the next. Only keys that look for a row need more than one."""
        if not records:
            yield Identified()
            return
        queries = [KeyQuery(taken.key, taken.entry, taken.roundings) for taken in (record.taken for record in records)]
        locations = await self._first_load.locate(queries, columns_before(records, self._target))
        located = list(zip(records, locations, strict=True))
        located = await with_kept_values(located, self._target, self._recorder.database, self._resolver)
        identified = await self._recorder.write(self._choose, located)
        yield identified
        rowless, deadline = identified.rowless, time.monotonic() + _COMPETITION_PATIENCE
        while rowless:
            await self._drain()  # A lookup by values must see the rows that earlier records have made or changed.
            await self._recorder.cancellation.check()
            identified, contested = await self._match(rowless, defer)
            yield identified
            rowless = identified.rowless
            if contested and time.monotonic() > deadline:
                yield Identified(results=[record.taken.held_up(_match_pending(record)) for record, _ in contested])
            elif contested:
                await self._recorder.cancellation.sleep(_COMPETITION_PAUSE)
                rowless = contested + rowless

    async def _match(self, rowless: list[Located], defer: Defer | None) -> tuple[Identified, list[Located]]:
        """The second result is the records that must wait for another system's write."""
        matcher, records = self._matcher, [record for record, _ in rowless]
        begun = await asyncio.to_thread(matcher.start, records)
        earlier = await self._recorder.database.read(matcher.competing_keys, begun)
        found = await matcher.find(records, begun, columns_before(records, self._target))
        may_go = first_of_each(found) if self._target.rules.creates else [True] * len(found)
        going, later = list[Located](), list[Located]()
        for (record, location), match, is_first in zip(rowless, found, may_go, strict=True):
            if defer and goes_last(record.taken, match, self._target.finder.rule):
                defer(record)
            else:
                (going if is_first else later).append((record, replace(location, match=match)))
        identified, contested = await self._recorder.write(self._choose_uncontested, going, earlier)
        identified.rowless.extend(later)
        return identified, contested

    def _choose(self, connection: Connection, located: Sequence[Located]) -> Identified:
        writer, target = self._writer, self._target
        writer.lock_guids(connection, target)
        owners = writer.owners(connection, target, [location for _, location in located])
        with_blanks = [record.taken.key for record, _ in located if record.blanks and record.taken.entry]
        delivered = kept.pages(connection, target.entity.id, with_blanks)
        written = {key: Written.of(old, self._fields) for page in delivered for key, old in page.items() if old.record}
        identified = identify(located, target, owners, self._guard, written)
        writer.reserve(connection, target, owners, identified.writes, identified.results)
        return identified

    def _choose_uncontested(
        self, connection: Connection, located: Sequence[Located], earlier: CompetingKeys
    ) -> tuple[Identified, list[Located]]:
        """A lookup that found nothing holds only if no competing key has been creating the row since it began."""
        self._writer.lock_guids(connection, self._target)
        creating = {at.key: at.match for _, at in located if at.match and not (at.match.row or at.match.problem)}
        competing_keys = self._matcher.competing_keys(connection, creating)
        keys = {
            key
            for key, theirs in competing_keys.items()
            if any(not competitor.meadow_id or competitor not in earlier[key] for competitor in theirs)
        }
        identified = self._choose(connection, [pair for pair in located if pair[1].key not in keys])
        return identified, [pair for pair in located if pair[1].key in keys]


def _match_pending(record: Marshaled) -> Problem:
    return Problem(Code.MATCH_PENDING, _PENDING, severity="warning" if record.taken.is_buffered else "error")
