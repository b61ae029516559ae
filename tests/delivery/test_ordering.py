from types import SimpleNamespace

from app.delivery.links.deferral import Deferred, Pass
from app.delivery.ordering import in_turns, parents_first
from app.records.identity.guids import GuidRule
from app.records.options import AdapterOptions
from app.store.entities import Entity

RULE = GuidRule.of("Book", AdapterOptions(), 128)


def order(**parents):
    chosen = [
        Entity(0, "default", name, [], None, frozenset(of.split()), False, 0, 0, 0, 0, 0)
        for name, of in parents.items()
    ]
    return [entity.name for entity in parents_first(chosen)]


def test_parents_go_before_their_children():
    assert order(Line="order product", Order="customer", Customer="", Product="") == [
        "Customer",
        "Order",
        "Product",
        "Line",
    ]


def test_an_entity_waits_neither_for_itself_nor_for_one_outside_the_run():
    assert order(Book="category", Category="category shelf") == ["Category", "Book"]


def test_a_cycle_is_entered_where_the_fewest_parents_are_missing():
    assert order(A="b c", B="a", C="a b") == ["B", "A", "C"]


def turns(*keys, deletes=(), deletes_first=False):
    page = [SimpleNamespace(key=key, sequence=n, is_delete=key in deletes) for n, key in enumerate(keys, 1)]
    found = in_turns(page, RULE, deletes_first=deletes_first)
    return [[record.key for record in group] for group in found.groups], found.are_exclusive


def test_an_ordinary_page_goes_at_once():
    assert turns("a", "b", deletes="b") == ([["a", "b"]], False)


def test_an_entity_that_is_its_own_parent_deletes_first():
    assert turns("a", "b", deletes="b", deletes_first=True) == ([["b"], ["a"]], True)


def test_of_a_key_and_an_address_for_one_row_the_newer_goes_last():
    address = "_GUID:INTG-DEF-E-Book-a"
    assert turns(address, "a") == ([[address], ["a"]], True)
    assert turns("a", address) == ([["a"], [address]], True)


def rounds(**parents):
    deferred = Deferred()
    for key, of in parents.items():
        deferred.add(("E", key), [("E", key.upper())], 1, [("E", parent) for parent in of])
    return [(this_pass, "".join(sorted(key for _, key in nodes))) for this_pass, nodes in deferred.rounds()]


def test_deferred_records_follow_their_parents_also_where_those_are_named_by_guid():
    assert rounds(c="B", b="a", a="z") == [(Pass.DEFERRED, "a"), (Pass.DEFERRED, "b"), (Pass.DEFERRED, "c")]


def test_only_the_members_of_a_cycle_are_written_twice():
    assert rounds(a="b", b="a", c="a") == [(Pass.UNLINKED, "ab"), (Pass.PATCH, "ab"), (Pass.DEFERRED, "c")]
