"""A reference with `MatchField` finds its parent by that column."""

import pytest

from tests.lab.bridge import counts
from tests.lab.typed_rows import codes, live, type_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("either_database", "lab")]

SKU = {"sku": {"Entity": "Product", "Column": "IDProduct", "MatchField": "Name"}}


def lines(*skus):
    return [{"GUIDOrderLine": n, "sku": sku, "Quantity": n} for n, sku in enumerate(skus)]


def products(meadow):
    return [product for _, product in sorted(live(meadow, "Quantity", "IDProduct", entity="OrderLine"))]


def test_a_line_finds_the_one_live_product_with_its_sku(serve, meadow):
    names = ["A-1", "b,2~", "7", "twice", "twice", "x" * 32, "deleted"]
    type_in(
        meadow,
        "Product",
        *({"GUIDProduct": "" if name == "7" else f"guid-{n}", "Name": name} for n, name in enumerate(names)),
    )
    meadow.sql("UPDATE Product SET Deleted = 1 WHERE Name = 'deleted'")
    bridge = serve(References=SKU)

    run = bridge.deliver("OrderLine", lines("a-1", "B,2~", 7, "", "twice", "x" * 33, "deleted", ["list"]))

    assert products(meadow) == [1, 2, 3, 0]
    assert [code for _, code in codes(bridge, run)] == ["ambiguous_match", *["missing_reference"] * 2, "invalid_value"]
    assert 'Product with Name "deleted"' in bridge.find("OrderLine", 6)["problem"]["detail"]
    assert "IDs 4, 5." in bridge.find("OrderLine", 4)["problem"]["detail"]


@pytest.mark.parametrize("dry_run", [False, True])
def test_parents_of_the_same_run_go_first_in_a_tree_too(serve, meadow, dry_run):
    parent = {"parent": {"Entity": "Category", "Column": "IDParentCategory", "MatchField": "Name"}}
    bridge = serve(References=SKU | parent)
    bridge.post("OrderLine", lines("new"))
    bridge.post("Product", {"GUIDProduct": 1, "Name": "NEW"})
    bridge.post(
        "Category", [{"GUIDCategory": n, "Name": f"c{n}", "parent": f"c{n - 1}" if n else ""} for n in (3, 2, 1, 0)]
    )

    assert counts(bridge.run(dry_run=dry_run)) == {"created": 6}
    tree = [] if dry_run else [(f"c{n}", n) for n in range(4)]
    assert (live(meadow, "Name", "IDParentCategory", entity="Category"), products(meadow)) == (
        tree,
        [1] * (not dry_run),
    )


def test_a_waiting_line_is_woken_by_its_product_and_follows_it_whatever_its_name(serve, meadow):
    bridge = serve(Systems={"default": {"References": SKU}, "shop": {}})
    bridge.deliver("OrderLine", lines("A-1", "B-2"))
    shop = bridge.of("shop")

    shop.deliver("Product", {"GUIDProduct": 1, "Name": "a-1"})
    assert counts(bridge.run(retry_waiting=False)) == {"created": 1, "waiting": 1}
    meadow.sql("DELETE FROM Product")
    shop.deliver("Product", {"GUIDProduct": 1, "Name": "renamed"})
    bridge.run()

    assert (products(meadow), bridge.reconcile()) == ([2], [])


def test_a_repeated_line_is_linked_afresh(serve, meadow):
    type_in(meadow, "Product", {"GUIDProduct": "", "Name": "A-1"}, {"GUIDProduct": "", "Name": "B-2"})
    bridge = serve(References=SKU)
    bridge.deliver("OrderLine", lines("A-1"))
    meadow.sql("UPDATE Product SET Name = IF(Name = 'A-1', 'old', 'A-1')")

    assert (counts(bridge.deliver("OrderLine", lines("A-1"))), products(meadow)) == ({"updated": 1}, [2])


def test_a_dry_run_finds_a_parent_by_the_value_that_it_is_restored_with(serve, meadow):
    bridge = serve(References=SKU)
    for change in ({"Name": "saw"}, {"Deleted": True}):
        bridge.deliver("Product", {"GUIDProduct": "p", **change})
    bridge.post("Product", {"GUIDProduct": "p", "Stock": 1})
    bridge.post("OrderLine", lines("saw"))

    assert counts(bridge.run(dry_run=True)) == counts(bridge.run()) == {"updated": 1, "created": 1}
