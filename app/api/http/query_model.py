"""A route's query parameters as one model, for a route that is called too often to leave that to FastAPI.

FastAPI examines the type of every field anew for each request, which is a fifth of what a small post costs.
"""

from typing import Generic, TypeVar

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Model = TypeVar("Model", bound=BaseModel)


class QueryModel(Generic[Model]):
    """`description` is for the route's `openapi_extra`. Requests may share a result, so none must change it."""

    def __init__(self, model: type[Model]) -> None:
        fields = model.model_json_schema()["properties"]
        self._model, self._lists = model, {name for name, schema in fields.items() if schema.get("type") == "array"}
        self._defaults = model()
        self.description = {
            "parameters": [
                {"name": name, "in": "query", "required": False, "schema": schema, "description": schema["description"]}
                for name, schema in fields.items()
            ]
        }

    def read(self, request: Request) -> Model:
        if not request.scope["query_string"]:
            return self._defaults
        query = request.query_params
        try:
            return self._model(**{name: query.getlist(name) if name in self._lists else query[name] for name in query})
        except ValidationError as invalid:
            errors = [{**error, "loc": ("query", *error["loc"])} for error in invalid.errors()]
            raise RequestValidationError(errors) from None
