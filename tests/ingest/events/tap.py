"""A Singer tap of a made-up shop. It sends the records in shop.json."""

import json
from pathlib import Path

from singer_sdk import Stream, Tap


class ShopStream(Stream):
    primary_keys = ("id",)

    def get_records(self, context):
        return json.loads(Path("shop.json").read_text())[self.name]


class ShopTap(Tap):
    name = "tap-shop"

    def discover_streams(self):
        types = {"id": "integer", "customer_id": "integer", "total": "number"}
        names = ("id", "name", "email", "customer_id", "total", "updated_at", "_sdc_deleted_at")
        schema = {
            "type": "object",
            "properties": {name: {"type": [types.get(name, "string"), "null"]} for name in names},
        }
        return [ShopStream(self, schema, name) for name in ("orders", "customers", "products")]


ShopTap.cli()
