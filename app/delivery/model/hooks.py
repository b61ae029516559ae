"""Calls users' marshal hooks. They may be slow, so this never happens inside a transaction."""

import asyncio
import inspect
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.records.jsonio import Record, decode
from app.records.options import MarshalHook
from app.records.problems import Problem
from app.records.values.marshaling import hook_error


class HookCall(NamedTuple):
    """A hook changes `values` in place."""

    key: str
    guid: str
    source_text: str
    values: Record


@dataclass(frozen=True)
class Hooks:
    """`edits` are further hooks, each for the one record with that key, which run after the main one."""

    main: MarshalHook | None = None
    edits: Mapping[str, MarshalHook] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.main or self.edits)

    def apply_to(self, key: str) -> bool:
        return self.main is not None or key in self.edits

    async def run(self, calls: Sequence[HookCall]) -> dict[str, Problem]:
        """Returns the failures by key. A plain hook runs in a thread, and an async one here, a record at a time."""
        awaitables, failures = await asyncio.to_thread(self._start, calls)
        for key, awaitable in awaitables.items():
            try:
                await awaitable
            except Exception as error:
                failures[key] = hook_error(error).problem
        for call in calls:
            if call.key in self.edits and call.key not in failures:
                self.edits[call.key](decode(call.source_text), call.values)
        return failures

    def _start(self, calls: Sequence[HookCall]) -> tuple[dict[str, Awaitable[object]], dict[str, Problem]]:
        awaitables: dict[str, Awaitable[object]] = {}
        failures = {}
        for call in calls:
            try:
                if self.main and inspect.isawaitable(returned := self.main(decode(call.source_text), call.values)):
                    awaitables[call.key] = returned
            except Exception as error:
                failures[call.key] = hook_error(error).problem
        return awaitables, failures
