"""Which headers of a request are kept with its events. Any other may be a credential, whatever its name."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

KeptHeaders = Mapping[str, str | None]  # None stands for a value that was not kept.

_HARMLESS = re.compile(
    r"content-type|user-agent|date|x-request-id|(webhook|svix)-(id|timestamp)|ce-(id|type|source|subject|time)"
    r"|x-shopify-(topic|shop-domain|api-version|webhook-id|event-id|triggered-at)|x-github-(event|delivery)"
    r"|x-([a-z]+-){0,2}(topic|event|event-type)"
)


def kept_of(headers: KeptHeaders, read: Collection[str]) -> KeptHeaders:
    """A dropped header keeps its name, so that a replay can tell it from one that was never sent."""
    return {name: value if name in read or _HARMLESS.fullmatch(name) else None for name, value in headers.items()}


def with_values(headers: KeptHeaders) -> dict[str, str]:
    return {name: value for name, value in headers.items() if value is not None}


class WatchedHeaders(dict[str, str]):
    """A hook is given these headers, and the names that it asks for are added to `read`."""

    def __init__(self, headers: KeptHeaders, read: set[str]) -> None:
        super().__init__(with_values(headers))
        self._names, self._read = headers.keys(), read

    def __getitem__(self, name: str) -> str:
        self._read.add(name)
        return super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        self._read.add(str(name))
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        self._read.update(self._names)
        return super().__iter__()

    def items(self) -> Any:
        self._read.update(self._names)
        return super().items()
