"""What the delivery relies on, asked of the sandbox and of the real server alike."""

import httpx
import pytest


@pytest.fixture(params=["sandbox", "lab"])
def http(request):
    with httpx.Client(base_url=request.getfixturevalue(request.param).url) as client:
        yield client


def upsert(http, *records, entity="Customer"):
    response = http.put(f"{entity}/Upserts", json=records)
    assert response.status_code == 200
    return [(row[f"ID{entity}"], row[f"GUID{entity}"]) for row in response.json()]


def look_up(http, condition):
    rows = http.get(f"Customers/LiteExtended/Deleted/FilteredTo/{condition}~FBL~Deleted~INN~0,1/0/250").json()
    return [(row["GUIDCustomer"], row["Deleted"]) for row in rows]


def test_the_schema_gives_sizes_as_text_and_hides_dates_among_strings(http):
    schema = http.get("Order/Schema").json()
    assert [schema["properties"][name] for name in ("GUIDOrder", "Total", "PlacedAt")] == [
        {"type": "string", "size": "128"},
        {"type": "number", "size": "18,2"},
        {"type": "string", "size": "Default"},
    ]
    assert {"Column": "PlacedAt", "Type": "DateTime", "Size": "Default"} in schema["MeadowSchema"]["Schema"]
    assert http.get("order/Schema").status_code == http.put("Orders/Upserts", json=[]).status_code == 404


@pytest.mark.parametrize(
    ("entity", "bad"),
    [
        ("Customer", {"Name": "x" * 65}),
        ("Customer", {"Name": None}),
        ("Customer", {"Absent": 1}),
        ("Customer", {"Active": "true"}),
        ("Order", {"IDCustomer": ""}),
        ("Order", {"PlacedAt": "2024-03-01T08:20:30Z"}),
    ],
)
def test_only_a_create_says_why_a_row_fails(http, entity, bad):
    good, bad = {f"GUID{entity}": "GOOD-1"}, {f"GUID{entity}": "BAD-1", **bad}
    assert upsert(http, good, bad, entity=entity) == [(1, "GOOD-1")]
    single, create = http.put(f"{entity}/Upsert", json=bad), http.post(entity, json=bad)
    assert (single.status_code, create.status_code) == (500, 500)
    assert "upsert unknown failure" in single.json()["Error"]
    assert create.json()["Code"].startswith("ER_")
    assert list(bad)[1] in create.json()["Error"]
    assert http.post(entity, json=good).json() == {}


def test_a_colliding_guid_overwrites_the_row(http):
    upsert(http, {"GUIDCustomer": "CRM-abé", "Name": "kept"})
    assert look_up(http, "FBL~GUIDCustomer~INN~CRM-ABE,other") == [("CRM-abé", 0)]
    assert upsert(http, {"GUIDCustomer": "CRM-ABE"}) == [(1, "CRM-ABE")]
    assert http.get("Customers").json()[0]["Name"] == "kept"


def test_a_short_guid_is_replaced(http):
    first, second = upsert(http, {"GUIDCustomer": "abcd"}, {"GUIDCustomer": "abcd"})
    assert len({first[1], second[1], "abcd"}) == 3


def test_a_stale_id_is_harmless_beside_a_guid(http):
    upsert(http, {"GUIDCustomer": "FIRST"})
    assert upsert(http, {"IDCustomer": 9, "GUIDCustomer": "FIRST"}, {"IDCustomer": 1, "GUIDCustomer": "SECOND"}) == [
        (2, "SECOND")
    ]


def test_a_deleted_row_keeps_its_guid_until_it_is_restored(http):
    record = {"GUIDCustomer": "a~b,c/d"}
    upsert(http, record)
    assert (http.delete("Customer/1").json(), http.delete("Customer/1").status_code) == ({"Count": 1}, 404)
    assert (upsert(http, record), look_up(http, "FBV~GUIDCustomer~LK~a_b%2Cc%2Fd")) == ([], [("a~b,c/d", 1)])
    assert (http.get("Customer/Undelete/1").json(), upsert(http, record)) == ({"Count": 1}, [(1, "a~b,c/d")])


def test_without_a_deleted_column_deletes_are_hard_and_filters_may_not_name_it(http):
    upsert(http, {"GUIDBookAuthorJoin": "JOIN-1"}, entity="BookAuthorJoin")
    assert http.get("BookAuthorJoins/Lite/FilteredTo/FBL~Deleted~INN~0,1/0/250").status_code == 500
    http.delete("BookAuthorJoin/1")
    assert http.get("BookAuthorJoins/Lite/FilteredTo/FBL~IDBookAuthorJoin~INN~1/0/250").json() == []


def test_every_paged_list_has_a_sort(serve, lab, proxy, tmp_path):
    bridge = serve(MatchFields=["Name"], Destination={"URL": f"sqlite:///{tmp_path}/clone.db"})
    for name in "ab":
        bridge.deliver("Author", [{"GUIDAuthor": key, "Name": name + key} for key in ("1", "t~")])
    bridge.reconcile()
    bridge.run(kind="clone", entities=["Author"])

    lists = [call.path for call in proxy.calls if call.path.startswith("Authors/") and "/Count/" not in call.path]
    assert len(lists) > 5 and all("FSF~IDAuthor~ASC~0/" in path for path in lists)
