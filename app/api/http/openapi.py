"""The OpenAPI document: the bodies that routes read for themselves, and what generators of clients need."""

from typing import Any

from fastapi import FastAPI

from app.api.http.errors import DOCUMENTED, MEDIA_TYPE

CUSTOMER = {"GUIDCustomer": "CRM-42", "Name": "Ada Example", "Email": "ada@example.com"}
_BINARY = {"type": "string", "format": "binary"}
_RECORD_REFERENCE = {"$ref": "#/components/schemas/Record"}
_UPLOAD = {
    "type": "object",
    "properties": {"file": _BINARY},
    "required": ["file"],
    # These two restrict nothing. They make openapi-python-client leave the upload out, since the code that it
    # writes to choose between an upload and a JSON array raises TypeError.
    "anyOf": [{"type": "object"}],
    "default": {},
}


def file_body(json_examples: dict[str, object], csv_example: str) -> dict[str, Any]:
    content = {
        "application/json": {
            "schema": {"anyOf": [_RECORD_REFERENCE, {"type": "array", "items": _RECORD_REFERENCE}]},
            "examples": {name: {"value": value} for name, value in json_examples.items()},
        },
        "application/x-ndjson": {"schema": _BINARY},
        "text/csv": {"schema": {"type": "string"}, "example": csv_example},
        "multipart/form-data": {"schema": _UPLOAD},
    }
    return {"requestBody": {"required": True, "content": content}}


FILE_BODY = file_body(
    {
        "one record": CUSTOMER,
        "a change and a delete": [
            {"GUIDCustomer": "CRM-42", "Tier": "Gold"},
            {"GUIDCustomer": "CRM-7", "Deleted": True},
        ],
    },
    "GUIDCustomer,Name\nCRM-42,Ada Example\n",
)


def form_body(**fields: str) -> dict[str, Any]:
    """`fields` have their descriptions."""
    described = {name: {"type": "string", "description": text} for name, text in fields.items()}
    schema = {"type": "object", "properties": {"file": {"type": "array", "items": _BINARY}, **described}}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


def json_body(example: object, schema: dict[str, Any] | None = None, *, required: bool = True) -> dict[str, Any]:
    content = {"application/json": {"schema": schema or {"type": "object"}, "example": example}}
    return {"requestBody": {"required": required, "content": content}}


def install(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema is None:
            _finish(generate())
        return generate()

    app.openapi = openapi  # type: ignore[method-assign]


def _finish(document: dict[str, Any]) -> None:
    schemas = document["components"]["schemas"]
    schemas["Record"] = {"type": "object", "title": "Record"}
    for name, schema in schemas.items():
        if schema.get("title") == "Page":  # Generators name their classes by title.
            schema["title"] = f"{name.removeprefix('Page_').rstrip('_')}Page"
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        for status in DOCUMENTED.keys() & operation["responses"].keys():
            content = operation["responses"][status]["content"]
            operation["responses"][status]["content"] = {MEDIA_TYPE: next(iter(content.values()))}
        body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        if title := body.get("schema", {}).get("title"):
            schemas |= body["schema"].pop("$defs", {})
            schemas[title], body["schema"] = body["schema"], {"$ref": f"#/components/schemas/{title}"}
            for parameter in operation.get("parameters", ()):
                # A generated client sends every default of the query, which would then contradict its body.
                if parameter["name"] in schemas[title]["properties"]:
                    parameter["schema"].pop("default", None)
