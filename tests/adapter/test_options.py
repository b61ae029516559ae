"""An adapter, a dry run and a run use the options that they were given, and no others."""

import asyncio

import httpx
import pytest

from app import BadRecord, IntegrationAdapter
from app.main import create_app, open_bridge
from app.settings import Settings

pytestmark = pytest.mark.usefixtures("either_database")


async def guid_as_notes(source, marshaled):
    await asyncio.sleep(0)
    if source["GUIDCustomer"] == "bad":
        raise ValueError("no tier")
    marshaled["Notes"] = marshaled["GUIDCustomer"]


def test_two_adapters_of_one_entity_each_keep_their_options(with_set, meadow):
    async def work(system):
        careful = IntegrationAdapter(system, "Customer", PerformDeletes=False, OnOverflow="fail")
        other = IntegrationAdapter(system, "Customer")
        careful.add_source_records([{"GUIDCustomer": 1}, {"GUIDCustomer": 2}, {"GUIDCustomer": 2, "Deleted": True}])
        assert (await careful.integrate_records()).counts.created == 2
        careful.add_source_record({"GUIDCustomer": 1, "Deleted": True})
        assert (await careful.integrate_records()).counts.skipped == 1
        with pytest.raises(BadRecord, match="characters"):
            await careful.marshal_record({"GUIDCustomer": 3, "Name": "x" * 100})
        IntegrationAdapter(system, "Customer", PerformDeletes=False)
        other.add_source_record({"GUIDCustomer": 2, "Deleted": True})
        assert (await other.integrate_records()).counts.deleted == 1

    with_set(work)
    assert {row["GUIDCustomer"][-1]: row["Deleted"] for row in meadow.rows("Customer")} == {"1": 0, "2": 1}


def test_an_async_hook_takes_effect_sees_the_final_guid_and_fails_one_record(with_set, meadow):
    async def work(system):
        adapter = IntegrationAdapter(system, "Customer", MarshalHook=guid_as_notes)
        assert (await adapter.marshal_record({"GUIDCustomer": 1}))["Notes"] == "INTG-DEF-E-Customer-1"
        adapter.add_source_records({"GUIDCustomer": key} for key in ("a", "A", "bad"))
        run = await adapter.integrate_records()
        assert (run.counts.created, run.counts.failed) == (2, 1)

    with_set(work)
    assert [row["Notes"] == row["GUIDCustomer"] for row in meadow.rows("Customer")] == [True, True]


def test_an_edit_to_a_marshaled_record_is_fitted_and_sent(with_set, meadow):
    async def work(system):
        adapter = IntegrationAdapter(system, "Customer")
        source = {"Name": "posted", "Email": "posted", "Preferences": {"a": 1}}
        adapter.add_source_records({"GUIDCustomer": n, **source} for n in range(3))
        await adapter.marshal_source_records()
        first, second, third = adapter.marshaled_records
        adapter.marshaled_records[first] |= {"Name": "edited", "Active": "yes"}
        del adapter.marshaled_records[first]["Email"]
        adapter.marshaled_records[second]["Preferences"]["a"] = 2
        await adapter.upsert_single_record(first)
        await adapter.upsert_bulk_records([second, third])

    with_set(work)
    assert [(row["Name"], row["Email"], row["Active"], row["Preferences"]) for row in meadow.rows("Customer")] == [
        ("edited", "", 1, '{"a":1}'),
        ("posted", "posted", 0, '{"a":2}'),
        ("posted", "posted", 0, '{"a":1}'),
    ]


def test_a_dry_post_uses_the_options_that_a_program_set(configure, meadow):
    async def main():
        settings = Settings.model_validate(configure())
        async with open_bridge(settings) as bridge:
            IntegrationAdapter(bridge.systems["default"], "Customer", EntityGUIDMarshalPrefix="CUST", KeyFields=[])
            app = create_app(settings, worker=False, bridge=bridge)
            http = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
            async with app.router.lifespan_context(app), http:
                path = "/v1/systems/default/entities/Customer/records?dry_run=true"
                return (await http.post(path, json={"GUIDCustomer": 1})).json()

    assert asyncio.run(main())["run"]["entities"][0]["samples"] == [{"GUIDCustomer": "INTG-DEF-CUST-1"}]
