"""OpenAPI descriptions of the bodies that routes read for themselves."""

from typing import Any

CUSTOMER = {"GUIDCustomer": "CRM-42", "Name": "Ada Example", "Email": "ada@example.com"}
_BINARY = {"type": "string", "format": "binary"}
FILE_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {
                "schema": {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]},
                "examples": {
                    "one record": {"value": CUSTOMER},
                    "a change and a delete": {
                        "value": [
                            {"GUIDCustomer": "CRM-42", "Tier": "Gold"},
                            {"GUIDCustomer": "CRM-7", "Deleted": True},
                        ]
                    },
                },
            },
            "application/x-ndjson": {"schema": _BINARY},
            "text/csv": {"schema": {"type": "string"}, "example": "GUIDCustomer,Name\nCRM-42,Ada Example\n"},
            "multipart/form-data": {
                "schema": {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
            },
        },
    }
}


def json_body(example: object, schema: dict[str, Any] | None = None, *, required: bool = True) -> dict[str, Any]:
    content = {"application/json": {"schema": schema or {"type": "object"}, "example": example}}
    return {"requestBody": {"required": required, "content": content}}
