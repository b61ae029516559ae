"""A route's parameters as a model, for a route that is called too often to leave them to FastAPI.

FastAPI examines the type of every parameter anew for each request, which is a large part of a small post's cost.
"""

from collections.abc import Mapping
from typing import Any, Generic, Literal, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


class ParameterModel(Generic[Model]):
    """A parameter is in the query unless `places` says otherwise. The route's `openapi_extra` lists `described`."""

    def __init__(self, model: type[Model], places: Mapping[str, Literal["path", "header"]] | None = None) -> None:
        self._model, self._schemas = model, model.model_json_schema()["properties"]
        self._places = dict.fromkeys(self._schemas, "query") | dict(places or {})
        self.described = [self._describe(name) for name in self._schemas]

    def read(self, request: Request) -> Model:
        sources = {"path": request.path_params, "header": request.headers, "query": request.query_params}
        values = {}
        for name, place in self._places.items():
            if name in sources[place]:
                is_list = self._schemas[name].get("type") == "array"
                values[name] = request.query_params.getlist(name) if is_list else sources[place][name]
        try:
            return self._model.model_validate(values)
        except ValidationError as invalid:
            raise RequestValidationError([self._located(error) for error in invalid.errors()]) from None

    def _describe(self, name: str) -> dict[str, Any]:
        schema, place = self._schemas[name], self._places[name]
        parameter = {"name": name, "in": place, "required": place == "path", "schema": schema}
        return parameter | {"description": schema["description"]} if "description" in schema else parameter

    def _located(self, error: Mapping[str, Any]) -> dict[str, Any]:
        place = self._places[error["loc"][0]] if error["loc"] else "query"
        return {**error, "loc": (place, *error["loc"])}
