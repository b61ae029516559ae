"""The options that an entity's keys and GUIDs rest on. A change to them would duplicate its rows, and is refused."""

from app.records.guids import guid_prefix
from app.records.options import AdapterOptions
from app.records.problems import quoted
from app.store.entities import Entity


def identity_change(entity: Entity, options: AdapterOptions) -> str | None:
    """What to tell the user, if `options` differ from those that the entity's stored keys and GUIDs were made with."""
    key_fields, prefix = sorted(options.key_fields), guid_prefix(entity.name, options)
    if entity.key_fields != key_fields:
        return key_fields_changed(entity, key_fields)
    if entity.guid_prefix not in (None, prefix):
        return (
            f"The GUID prefix of {entity.name} changed from {quoted(entity.guid_prefix)} to "
            f"{quoted(prefix)}, which would duplicate the rows delivered so far. "
            "Restore the setting, or have an admin forget this entity's GUID map."
        )
    return None


def key_fields_changed(entity: Entity, key_fields: list[str]) -> str:
    return (
        f"KeyFields of {entity.name} changed from {quoted(entity.key_fields)} to {quoted(key_fields)}. The same record "
        "would get another key, and so a duplicate row. Restore the setting, or have an admin discard this entity's "
        "buffer and forget its GUID map."
    )
