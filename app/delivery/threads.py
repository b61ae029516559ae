"""Work on a page of records goes to a thread, so that the event loop keeps answering requests."""

import asyncio
from collections.abc import Callable, Sized
from typing import Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Page = TypeVar("Page", bound=Sized)

_FEW = 3  # So few are done sooner than a thread would wake.


async def in_thread(work: Callable[Concatenate[Page, P], T], page: Page, *args: P.args, **kwargs: P.kwargs) -> T:
    if len(page) <= _FEW:
        return work(page, *args, **kwargs)
    return await asyncio.to_thread(work, page, *args, **kwargs)
