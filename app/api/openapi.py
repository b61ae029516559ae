"""OpenAPI descriptions of the bodies that routes read for themselves."""

from typing import Any

CUSTOMER = {"GUIDCustomer": "CRM-42", "Name": "Ada Example", "Email": "ada@example.com"}
_BINARY = {"type": "string", "format": "binary"}


def file_body(json_examples: dict[str, object], csv_example: str) -> dict[str, Any]:
    content = {
        "application/json": {
            "schema": {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]},
            "examples": {name: {"value": value} for name, value in json_examples.items()},
        },
        "application/x-ndjson": {"schema": _BINARY},
        "text/csv": {"schema": {"type": "string"}, "example": csv_example},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}},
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


def json_body(example: object, schema: dict[str, Any] | None = None, *, required: bool = True) -> dict[str, Any]:
    content = {"application/json": {"schema": schema or {"type": "object"}, "example": example}}
    return {"requestBody": {"required": required, "content": content}}
