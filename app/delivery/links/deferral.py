"""Records whose parents may yet arrive in the same run, and the order in which to come back to them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import Enum, auto

Node = tuple[str, str]  # Entity and key.


class Pass(Enum):
    FIRST = auto()  # Over the whole buffer. A record whose parent may still arrive is deferred.
    DEFERRED = auto()  # Over deferred records whose parents have all had their turn.
    UNLINKED = auto()  # Over members of cycles, which are written without the links among them.
    PATCH = auto()  # Over the same members, to add those links.


class Deferred:
    def __init__(self) -> None:
        self.sizes: dict[Node, int] = {}
        self.entities: set[str] = set()
        self._parents: dict[Node, list[Node]] = {}
        self._aliases: dict[Node, Node] = {}

    def add(self, node: Node, aliases: list[Node], size: int, parents: list[Node]) -> None:
        """`aliases` name the same record by its GUID or its values, as a child may."""
        self.sizes[node], self._parents[node] = size, parents
        self._aliases |= dict.fromkeys(aliases, node)
        self.entities.add(node[0])

    def holds(self, node: Node) -> bool:
        return self._aliases.get(node, node) in self._parents

    def rounds(self) -> Iterator[tuple[Pass, list[Node]]]:
        """Parents come before their children. Each round must be finished before the next is asked for."""
        waits = {
            node: {self._aliases.get(parent, parent) for parent in parents if self.holds(parent)}
            for node, parents in self._parents.items()
        }
        children: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, parents in waits.items():
            for parent in parents:
                children[parent].append(node)
        ready = [node for node, parents in waits.items() if not parents]
        while waits:
            if ready:
                yield Pass.DEFERRED, ready
            else:
                ready = _without_descendants(waits)
                yield Pass.UNLINKED, ready
                yield Pass.PATCH, ready
            done, ready = ready, []
            for node in done:
                del waits[node], self._parents[node]
            for node in done:
                for child in filter(waits.__contains__, children.pop(node, ())):
                    waits[child].remove(node)
                    if not waits[child]:
                        ready.append(child)


def _without_descendants(waits: dict[Node, set[Node]]) -> list[Node]:
    """If every node waits for another, the cycles are what remains after removing those that nothing waits for."""
    needed = Counter(parent for parents in waits.values() for parent in parents)
    leaves = [node for node in waits if not needed[node]]
    while leaves:
        for parent in waits[leaves.pop()]:
            needed[parent] -= 1
            if not needed[parent]:
                leaves.append(parent)
    return [node for node in waits if needed[node]]
