from datetime import date

import pytest

from app import BadRecord, IngestRefused, IntegrationAdapter


def premium(source, marshaled):
    marshaled["Tier"] = "Premium" if source.get("Status") == "VIP" else "Basic"


def test_an_adapter_has_the_originals_defaults(with_set, meadow):
    async def work(crm):
        adapter = IntegrationAdapter(crm)
        names = (adapter.entity, adapter.entity_guid_name, adapter.entity_id_name, adapter.meadow_schema)
        assert names == ("DefaultEntity", "GUIDDefaultEntity", "IDDefaultEntity", None)
        assert (adapter.adapter_set_guid_marshal_prefix, adapter.entity_guid_marshal_prefix) == (
            "INTG-DEF",
            "E-DefaultEntity",
        )
        assert adapter.generate_meadow_guid_from_external_guid(7.0) == "INTG-DEF-E-DefaultEntity-7"
        defaults = {
            "PerformUpserts": True,
            "PerformDeletes": True,
            "RecordPushRetryThreshold": 5,
            "RecordThresholdForBulkUpsert": 1000,
        }
        assert adapter.options.model_dump(by_alias=True).items() >= defaults.items()
        assert (
            IntegrationAdapter(crm, Entity="Book", RecordPushRetryThreshold=99).options.record_push_retry_threshold
            == 50
        )
        assert IntegrationAdapter(crm, "Book", api_url_prefix="/2.0").server_url == "http://localhost:8086/2.0/"

    with_set(work, Meadow={"ServerURL": None})


def test_adapters_of_one_set_link_their_records(with_set, meadow, either_database):
    async def work(crm):
        customers = IntegrationAdapter(crm, "Customer", EntityGUIDMarshalPrefix="CUST")
        orders = IntegrationAdapter.get_adapter(crm, "Order", "ORD")
        assert IntegrationAdapter.get_adapter(crm, "Customer", "IGNORED") is customers
        customers.add_source_record({"GUIDCustomer": "42", "Status": "VIP"})
        order = {"GUIDOrder": 1, "GUIDCustomer": 42, "Total": 99.99, "PlacedAt": date(2024, 3, 1)}
        with pytest.raises(BadRecord, match="not in Meadow"):
            await orders.marshal_record(order)
        with pytest.raises(IngestRefused, match="no GUIDOrder"):
            orders.add_source_records([order, {}])

        assert (await customers.integrate_records(premium)).counts.created == 1
        marshaled = {"GUIDOrder": "CRM-ORD-1", "IDCustomer": 1, "Total": "99.99", "PlacedAt": "2024-03-01 00:00:00"}
        assert await orders.marshal_record(order) == marshaled
        orders.add_source_record(order)
        assert (await orders.integrate_records()).state == "succeeded"
        assert "Total" in orders.meadow_schema["properties"]

    with_set(work, AdapterSetGUIDMarshalPrefix="CRM")
    assert [(row["GUIDCustomer"], row["Tier"]) for row in meadow.rows("Customer")] == [("CRM-CUST-42", "Premium")]
    assert [row["IDCustomer"] for row in meadow.rows("Order")] == [1]


def test_marshaled_records_can_be_sent_singly_or_in_bulk(with_set, meadow, proxy):
    async def work(crm):
        adapter = IntegrationAdapter(crm, "Customer")
        adapter.add_source_records({"GUIDCustomer": n} for n in range(4))

        await adapter.marshal_source_records(premium)

        first, *middle, last = adapter.marshaled_records
        assert (adapter.marshaled_records[last], proxy.writes) == ({"GUIDCustomer": last, "Tier": "Basic"}, [])
        assert (await adapter.upsert_single_record(first)).counts.created == 1
        assert (await adapter.upsert_bulk_records(middle)).counts.created == 2
        adapter.add_source_record({"GUIDCustomer": 0, "Deleted": True})
        await adapter.marshal_source_records()
        assert (list(adapter.marshaled_records), list(adapter.deleted_records)) == ([last], [first])

    with_set(work)
    assert [call.path for call in proxy.writes] == ["Customer/Upsert", "Customer/Upserts"]
    assert [row["Tier"] for row in meadow.rows("Customer")] == ["Basic"] * 3
