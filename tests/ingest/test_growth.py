"""Ten times the input takes about ten times the work. Work is counted in calls, since time would vary."""

from hashlib import sha256

import pytest

from app.files.errors import InputTooLarge
from app.mapping.csv_export import to_csv
from app.records.identity.guids import GuidRule
from app.store.keys import guid_map, versions
from tests.lab.bridge import counts
from tests.lab.typed_rows import live

pytestmark = pytest.mark.slow

LINES = {
    "Entity": "OrderLine",
    "Each": "Record.lines",
    "Within": "GUIDOrder",
    "Version": "{~D:Record.v~}",
    "GUIDTemplate": "{~D:Item~}",
    "Mappings": {"GUIDOrder": "{~D:Record.id~}"},
}


@pytest.fixture
def growth(monkeypatch):
    """How many times as often `owner.name` is called for ten times the size."""

    def measure(owner, name, work, size):
        original, calls = getattr(owner, name), [0]

        def counted(*arguments):
            calls[-1] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)
        work(size)
        calls.append(0)
        work(10 * size)
        return calls[1] / calls[0]

    return measure


def test_a_revert_of_a_chain_of_parents_that_a_later_row_holds_back(serve, meadow, growth):
    bridge = serve(References={"GUIDParent": {"Entity": "Category", "Column": "IDParentCategory"}})

    def work(size):
        chain = [{"GUIDCategory": size + n, "GUIDParent": size + n - 1 if n else None} for n in range(size + 1)]
        run = bridge.deliver("Category", chain[:-1])
        bridge.deliver("Category", chain[-1])
        assert counts(bridge.revert(run)) == {"failed": size}

    assert growth(guid_map, "by_keys", work, 10) < 15


@pytest.mark.parametrize("delivers", [False, True])
def test_events_that_replace_the_children_of_one_parent(serve, either_database, meadow, growth, delivers):
    bridge = serve(Events=[LINES])

    def work(size):
        bridge.deliver("Order", {"GUIDOrder": size})
        for version in range(size):
            event = {"id": size, "v": version, "lines": [f"{size}.{version}.{n}" for n in range(3)]}
            assert bridge.http.post("/v1/systems/default/events", json=event).json()["removed"] == 3 * bool(version)
            if delivers and version % 2:
                bridge.run()

    assert growth(versions, "decode_state", work, 6) < 15
    bridge.run()
    assert len(live(meadow, entity="OrderLine")) == 6


def test_posts_by_hashed_guids_of_keys_that_are_buffered(serve, either_database, growth):
    bridge = serve(worker=False)

    def work(size):
        entity = f"Thing{size}"
        bridge.post(entity, [{f"GUID{entity}": n} for n in range(10 * size)])
        for n in range(size):
            for key in (n, f"later {n}"):
                guid = "INTG" + sha256(f"INTG-DEF-E-{entity}-{key}".encode()).hexdigest()[:32]
                bridge.post(entity, {f"_GUID{entity}": guid})
            bridge.post(entity, {f"GUID{entity}": f"later {n}"})
        assert sorted(item["key"] for item in bridge.buffer(entity) if not item["key"].isdigit()) == sorted(
            f"later {n}" for n in range(size)
        )

    assert growth(GuidRule, "hashed", work, 5) < 15


def test_a_table_that_would_be_nearly_all_empty_cells_is_refused():
    assert len(list(to_csv([{f"field{n}": n} for n in range(1000)]))) == 1001
    with pytest.raises(InputTooLarge, match="2,000,000 cells plus 20 for each value"):
        to_csv([{f"field{n}": n} for n in range(10_000)])


def test_a_discard_leaves_a_list_the_version_of_its_last_empty_one(serve, meadow):
    bridge = serve(Events=[LINES])

    def post(version, lines):
        return bridge.http.post("/v1/systems/default/events", json={"id": 1, "v": version, "lines": lines}).json()

    bridge.deliver("Order", {"GUIDOrder": 1})
    for version, lines in [(1, ["a", "b"]), (3, []), (7, [])]:
        post(version, lines)
        bridge.run()
    post(9, ["c"])
    bridge.http.delete(f"{bridge.entity('OrderLine')}/records?key=c")

    assert (post(5, ["a", "d"])["stale"], post(8, ["e"])["accepted"]) == (2, 1)
