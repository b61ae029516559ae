"""Where the parents stand that some records wait for."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from app.api.access.credentials import Caller
from app.delivery.links.parents import mapped_parents
from app.records.problems import Parent, Problem
from app.store import Connection, entities
from app.store.buffer import buffer
from app.store.tables import BufferState

ParentState = Literal[BufferState, "delivered"]


class ParentStates:
    def __init__(self, connection: Connection, caller: Caller, problems: Iterable[Problem | None]) -> None:
        awaited = (problem.parent for problem in problems if problem and problem.parent)
        parents = {parent for parent in awaited if caller.may_see(parent.system)}
        mapped = mapped_parents(connection, parents) if parents else {}
        self._states: dict[Parent, ParentState] = {
            parent: "delivered" for parent, (_, entry) in mapped.items() if entry.is_live
        }
        keys: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for parent in parents - self._states.keys():
            keys[parent.system, parent.entity].append(parent.key)
        for (system, name), wanted in keys.items():
            if entity := entities.find(connection, system, name):
                heads = buffer.heads(connection, entity.id, wanted)
                self._states |= {Parent(system, name, key): head.state for key, head in heads.items()}

    def of(self, problem: Problem | None) -> ParentState | None:
        """A parent has no state if it is neither buffered nor delivered, or if the caller may not see it."""
        return self._states.get(problem.parent) if problem and problem.parent else None
