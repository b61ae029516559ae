"""A route that is called too often to have FastAPI work out its arguments, which is a sixth of a small post's cost."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

Arguments = Callable[[Request], Awaitable[dict[str, Any] | None]]


def direct_route(arguments_of: Arguments) -> type[APIRoute]:
    """`arguments_of` stands in for all dependencies, the app's own too. For None, FastAPI handles the request."""

    class DirectRoute(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            usual = super().get_route_handler()

            async def handle(request: Request) -> Response:
                arguments = await arguments_of(request)
                return await (usual(request) if arguments is None else self.endpoint(request, **arguments))

            return handle

    return DirectRoute
