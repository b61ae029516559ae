"""The options that an entity's keys and GUIDs rest on. A change to them would duplicate its rows, and is refused."""

from app.ingest.refusals import IngestRefused
from app.records.identity.guids import guid_prefix
from app.records.options import AdapterOptions
from app.records.problems import quoted
from app.records.validation import with_parents
from app.store import Connection, entities
from app.store.entities import Entity
from app.systems import System


def entity_for(connection: Connection, system: System, name: str, known: Entity | None = None) -> Entity:
    """Find or create the entity, and make it ready to take records. Passing it as `known` spares reading it."""
    validator = system.validator(name)
    entity = known or entities.find(connection, system.name, name)
    entity = entity or entities.create(connection, system.name, name, validator.key_fields)
    if entity.key_fields != validator.key_fields:
        if entity.buffered or entity.guid_prefix is not None:
            raise IngestRefused("identity_changed", key_fields_changed(entity, validator.key_fields))
        entities.set_key_fields(connection, entity.id, validator.key_fields)
    if (parents := with_parents(name, entity.parents, validator.parents)) != entity.parents:
        entities.set_parents(connection, entity.id, parents)
    return entity


def identity_change(entity: Entity, options: AdapterOptions) -> str | None:
    """Return a message if `options` differ from those that the entity's stored keys and GUIDs were made with."""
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
