"""After any seeded sequence of posts, a dry run foretells the real run. A failure prints the posts that led to it."""

import random
from collections import Counter

import pytest

from tests.lab.bridge import counts
from tests.lab.shop import TREE, guid
from tests.lab.typed_rows import type_in

pytestmark = pytest.mark.slow

ROUNDS = 20
BAD = "?"
# Meadow's database takes "b" and "B" for the same, so one of them needs a hashed GUID.
KEYS = "abBcdefFghijklmn"
ENTITIES = {"Customer": 3, "Order": 2, "Category": 2, "Product": 1, "OrderLine": 1}  # The numbers are weights.
TYPED_EMAILS = [*(f"typed{number}@x" for number in range(4)), "twice@x", "twice@x"]
EMAILS = [*TYPED_EMAILS, "TYPED0@x", "new@x", "also new@x", ""]
VALUES = {
    "Customer": {"Name": ["Ann", "Bob", "x" * 70], "Email": EMAILS, "Active": [0, 1, "yes", BAD]},
    "Order": {"Status": ["new", "paid", None], "Total": [1, 2, "1.005", BAD], "Misspelt": [1]},
    "Category": {"Name": ["tools", "toys"]},
    "Product": {"Name": ["saw", "axe", "awl"], "Stock": [1, 2, 3, BAD]},
    "OrderLine": {"Quantity": [1, 2, 3, BAD], "sku": ["saw", "axe", "awl", "absent"]},
}
PARENTS = {
    "Order": {"GUIDCustomer": "Customer", "_GUIDCustomer": "Customer"},
    "Category": {"GUIDParentCategory": "Category"},
    "Product": {"GUIDCategory": "Category"},
    "OrderLine": {"GUIDOrder": "Order"},
}
BY_NAME = {"References": {"sku": {"Entity": "Product", "Column": "IDProduct", "MatchField": "Name"}}}
OPTIONS = {
    "Customer": {"MatchFields": ["Email"]},
    "Order": {"MaxDeleteFraction": 0.4},
    "Category": TREE,
    "OrderLine": BY_NAME,
}
ONLY_IN_DRY_RUNS = ("matched", "not_matched")
NAMING_IDS = ("match_taken", "ambiguous_match")  # A dry run cannot know the ID of a row that it would create.


def made_up_record(pick, entity, keys):
    record = {f"GUID{entity}": pick.choice(keys)}
    if pick.random() < 0.15:
        return record | {"Deleted": True}
    record |= {name: pick.choice(values) for name, values in VALUES[entity].items() if pick.random() < 0.6}
    if entity in PARENTS and pick.random() < 0.7:
        field, parent = pick.choice(list(PARENTS[entity].items()))
        key = pick.choice([*keys, "absent", None])
        record[field] = guid(parent, key) if key and field.startswith("_") else key
    return record


def outcome(bridge, run):
    problems = [
        problem | {"detail": None} if problem["code"] in NAMING_IDS else problem
        for problem in bridge.problems(run)
        if problem["code"] not in ONLY_IN_DRY_RUNS
    ]
    return {
        "state": run["state"],
        "counts": {step["entity"]: step["counts"] for step in run["entities"]},
        "problems": sorted(problems, key=str),
    }


@pytest.mark.parametrize(("seed", "on_missing"), [(5, "wait"), (2, "wait"), (3, "omit"), (4, "fail")])
def test_a_dry_run_gives_the_counts_and_problems_of_the_real_run_after_it(serve, lab, seed, on_missing):
    type_in(lab, "Customer", *({"Email": email} for email in TYPED_EMAILS))
    bridge = serve(OnMissingReference=on_missing, Systems={"default": {"Entities": OPTIONS}})
    pick, posted, seen = random.Random(seed), [], Counter()

    for number in range(ROUNDS):
        keys = KEYS[number // 2 :][:5]  # The keys in use move on, so that late rounds still create and match rows.
        for drawn in pick.choices(list(ENTITIES), list(ENTITIES.values()), k=pick.choice([0, 4, 12, 24])):
            is_repeat = posted and pick.random() < 0.2
            entity, record = pick.choice(posted[-20:]) if is_repeat else (drawn, made_up_record(pick, drawn, keys))
            posted.append((entity, record))
            print(*posted[-1])
            bridge.post(*posted[-1])
        request = {"allow_deletes": pick.random() < 0.3, "force": pick.random() < 0.1}
        print("run", request)
        buffered = sum(len(bridge.buffer(entity)) for entity in ENTITIES)

        dry, real = bridge.run(dry_run=True, **request), bridge.run(**request)

        assert outcome(bridge, dry) == outcome(bridge, real)
        assert real["counts"]["total"] == buffered
        seen.update([*counts(real), *(problem["code"] for problem in bridge.problems(dry))])

    outcomes = {"created", "updated", "unchanged", "deleted", "failed"}
    assert seen.keys() >= {*outcomes, "matched", "not_matched", "invalid_value", "missing_reference", "truncated"}
