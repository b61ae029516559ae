import httpx
import pytest

from tests.lab.bridge import counts

pytestmark = pytest.mark.usefixtures("either_database")
TREE = {"References": {"GUIDParentCategory": {"Entity": "Category", "Column": "IDParentCategory"}}}


def categories(**parents):
    return [{"GUIDCategory": key, "Name": key, "GUIDParentCategory": parent} for key, parent in parents.items()]


def parents_in(meadow):
    names = {row["IDCategory"]: row["Name"] for row in meadow.rows("Category")}
    return {row["Name"]: names.get(row["IDParentCategory"]) for row in meadow.rows("Category")}


@pytest.mark.parametrize("same_run", [True, False])
def test_a_child_waits_for_its_parent(serve, meadow, same_run):
    bridge = serve()
    bridge.post("OrderLine", {"GUIDOrderLine": 1, "GUIDOrder": "o"})
    if not same_run:
        run = bridge.run()
        assert (run["state"], counts(run), meadow.rows("OrderLine")) == ("partial", {"waiting": 1}, [])
        assert bridge.buffer("OrderLine", state="waiting")[0]["problem"]["parent"] == {
            "system": "default",
            "entity": "Order",
            "key": "o",
        }

    run = bridge.deliver("Order", {"GUIDOrder": "o"})

    assert (counts(run), [step["entity"] for step in run["entities"]]) == ({"created": 2}, ["Order", "OrderLine"])
    assert meadow.rows("OrderLine")[0]["IDOrder"] == meadow.rows("Order")[0]["IDOrder"]


def test_every_form_of_reference_finds_a_row_that_another_tool_wrote(serve, meadow):
    guid = "INTG-DEF-E-Customer-c"
    row_id = httpx.put(f"{meadow.url}Customer/Upsert", json={"GUIDCustomer": guid}).json()["IDCustomer"]
    forms = {
        "key": {"guidcustomer ": "c"},
        "guid": {"_GUIDCustomer": guid},
        "key elsewhere": {"GUIDCustomer": "c", "_Dest_GUIDCustomer": "IDBillingCustomer"},
        "guid in both": {"_GUIDCustomer": guid, "_Dest__GUIDCustomer": "IDBillingCustomer"},
        "via": {"_Dest_IDEntity_IDBillingCustomer_Via_GUIDCustomer": guid},
        "beats raw": {"GUIDCustomer": "c", "IDCustomer": 999},
        "raw": {"IDCustomer": 999},
    }
    bridge = serve()

    run = bridge.deliver("Order", [{"GUIDOrder": name, "Status": name, **form} for name, form in forms.items()])

    assert {row["Status"]: (row["IDCustomer"], row["IDBillingCustomer"]) for row in meadow.rows("Order")} == {
        "key": (row_id, 0),
        "guid": (row_id, 0),
        "key elsewhere": (0, row_id),
        "guid in both": (row_id, row_id),
        "via": (0, row_id),
        "beats raw": (row_id, 0),
        "raw": (999, 0),
    }
    assert [(problem["key"], problem["code"]) for problem in bridge.problems(run)] == [("raw", "raw_id")]


def test_references_merge_by_their_target_column(serve, meadow):
    bridge = serve()
    bridge.deliver("Customer", [{"GUIDCustomer": key} for key in "ab"])
    ids = {key: item["id"] for key, item in bridge.guid_map("Customer").items()}
    bridge.post("Order", {"GUIDOrder": 1, "_GUIDCustomer": "NOWHERE"})
    bridge.post("Order", {"GUIDOrder": 1, "GUIDCustomer": "a"})

    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "b", "_Dest_GUIDCustomer": "IDBillingCustomer"})

    assert [(row["IDCustomer"], row["IDBillingCustomer"]) for row in meadow.rows("Order")] == [(ids["a"], ids["b"])]


def test_a_parent_may_belong_to_another_system(serve, meadow):
    bridge = serve(Systems={"crm": {}, "shop": {"References": {"Buyer": {"Entity": "Customer", "System": "crm"}}}})
    bridge.of("shop").deliver("Customer", {"GUIDCustomer": 1})
    bridge.of("crm").deliver("Customer", {"GUIDCustomer": 1})

    bridge.of("shop").deliver("Order", {"GUIDOrder": 1, "Buyer": 1})

    linked = next(row for row in meadow.rows("Customer") if row["IDCustomer"] == meadow.rows("Order")[0]["IDCustomer"])
    assert linked["GUIDCustomer"] == "CRM-E-Customer-1"


@pytest.mark.parametrize("threshold", [0, 1000])
def test_trees_and_cycles_are_linked_in_one_run(serve, meadow, threshold):
    parents = {"c": "b", "b": "a", "a": None, "under": "x", "x": "y", "y": "x", "self": "self"}
    bridge = serve(RecordThresholdForBulkUpsert=threshold, **TREE)

    run = bridge.deliver("Category", categories(**parents))

    assert (run["state"], counts(run), parents_in(meadow)) == ("succeeded", {"created": 7}, parents)
    assert counts(bridge.deliver("Category", categories(**parents))) == {"unchanged": 7}


@pytest.mark.slow
def test_a_tree_larger_than_a_page_is_linked_children_first(serve, meadow):
    parents = {f"n{n}": f"n{n // 3}" if n else None for n in reversed(range(1300))}
    assert counts(serve(**TREE).deliver("Category", categories(**parents))) == {"created": 1300}
    assert parents_in(meadow) == parents


def test_descendants_of_a_missing_or_failed_parent_get_no_row(serve, meadow):
    records = [*categories(c="b", b="gone", z="bad"), {"GUIDCategory": "bad", "Name": ["no"]}]
    assert counts(serve(**TREE).deliver("Category", records)) == {"waiting": 3, "failed": 1}
    assert meadow.rows("Category") == []


def test_entities_that_refer_to_each_other_are_linked_in_one_run(serve, meadow):
    entities = {"Category": {"References": {"Star": {"Entity": "Product", "Column": "IDParentCategory"}}}}
    bridge = serve(Systems={"default": {"Entities": entities}})
    bridge.post("Category", {"GUIDCategory": "c", "Star": "p"})

    assert counts(bridge.deliver("Product", {"GUIDProduct": "p", "GUIDCategory": "c"})) == {"created": 2}
    [category], [product] = meadow.rows("Category"), meadow.rows("Product")
    assert (category["IDParentCategory"], product["IDCategory"]) == (product["IDProduct"], category["IDCategory"])


@pytest.mark.parametrize(
    ("policy", "outcome", "rows"), [("wait", "waiting", 0), ("omit", "created", 1), ("fail", "failed", 0)]
)
def test_a_deleted_parent_follows_the_policy(serve, meadow, policy, outcome, rows):
    bridge = serve(OnMissingReference=policy)
    bridge.deliver("Customer", {"GUIDCustomer": 1})
    httpx.delete(f"{meadow.url}Customer/{meadow.rows('Customer')[0]['IDCustomer']}")

    run = bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})

    assert (counts(run), len(meadow.rows("Order"))) == ({outcome: 1}, rows)
    assert [(problem["code"], problem["field"]) for problem in bridge.problems(run)] == [
        ("missing_reference", "GUIDCustomer")
    ]


def test_a_reference_that_cannot_work_fails_its_record(serve, meadow):
    bridge = serve()
    forms = [
        {"GUIDCustomer": [1]},
        {"GUIDCustomer": 1, "_Dest_GUIDCustomer": "IDNobody"},
        {"_Dest_IDEntity_IDCustomer_Via_GUIDAlien": "abcde"},
    ]

    run = bridge.deliver("Order", [{"GUIDOrder": n, **form} for n, form in enumerate(forms)])

    assert {problem["key"]: problem["code"] for problem in bridge.problems(run)} == {
        "0": "invalid_key",
        "1": "unknown_column",
        "2": "unknown_entity",
    }
    assert "name that one in References" in bridge.buffer("Order")[2]["problem"]["detail"]
    assert meadow.rows("Order") == []


def test_a_child_does_not_link_to_a_parent_that_the_same_page_deletes(serve, meadow):
    bridge = serve(**TREE)
    bridge.deliver("Category", categories(p=None))
    assert counts(bridge.deliver("Category", [{"GUIDCategory": "p", "Deleted": True}, *categories(c="p")])) == {
        "deleted": 1,
        "waiting": 1,
    }


def test_an_omitted_link_says_that_the_old_one_stays(serve, meadow):
    bridge = serve(OnMissingReference="omit")
    bridge.post("Customer", {"GUIDCustomer": 1})
    bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": 1})

    run = bridge.deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "absent", "Total": 5})

    assert meadow.rows("Order")[0]["IDCustomer"] == meadow.rows("Customer")[0]["IDCustomer"]
    assert "keeps its old one" in bridge.problems(run)[0]["detail"]


def test_an_omitted_link_is_not_left_for_meadow_to_fill_from_the_login(serve, proxy):
    serve(OnMissingReference="omit").deliver("Order", {"GUIDOrder": 1, "GUIDCustomer": "absent"})
    assert [call.records[0]["IDCustomer"] for call in proxy.writes] == [0]
