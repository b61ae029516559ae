"""The steps of the model test for snapshots, versions, lists of children and rows that two systems share."""

import itertools

from tests.faults.feed_model import LineList, Versioned
from tests.faults.model import BAD, DELETE_FRACTION
from tests.faults.user import KEYS, PLAIN_ENTITIES, User
from tests.ingest.events.senders import send
from tests.lab.bridge import counts
from tests.lab.typed_rows import BILLING, customer

LINES = {
    "Entity": "OrderLine",
    "Each": "Record.lines",
    "Within": "GUIDOrder",
    "Version": "{~D:Record.version~}",
    "GUIDTemplate": "{~D:Item.key~}",
    "Mappings": {"GUIDOrder": "{~D:Record.order~}", "Quantity": "{~D:Item.quantity~}"},
}
NOT_MODELLED = ["renumbered", "has_children", "snapshot_cut"]  # Random snapshots of six keys often look damaged.
SYSTEMS = {
    "default": {
        "Events": [LINES],
        "Entities": {
            "Customer": {"MaxDeleteFraction": DELETE_FRACTION, "Allow": NOT_MODELLED},
            "Product": {"VersionField": "version"},
        },
    },
    "billing": {"Entities": {"Customer": BILLING}},
}
TIERS = ["gold", "silver"]


class FeedUser(User):
    # The model does not say which version a list has after some of its lines were discarded or reverted.
    UNDONE_ENTITIES = (*PLAIN_ENTITIES, "Product")

    def __init__(self, bridge, *arguments):
        super().__init__(bridge, *arguments)
        self.billing, self._numbers = bridge.of("billing"), itertools.count(1)

    def snapshot(self):
        keys, consent = self.pick.sample(KEYS["Customer"], self.pick.randint(1, 6)), self.pick.random() < 0.2
        customers = {key: {"Name": f"n{self.pick.randrange(3)}"} for key in keys}
        print(customers, consent)
        records = [customer(key, **fields) for key, fields in customers.items()]
        # Consent is only taken together with a run.
        with_consent = {"run": True, "allow_deletes": True} if consent else {}
        reply = self.bridge.post("Customer", records, snapshot=True, **with_consent)
        removed, held = self.model.post_snapshot(customers, consent=consent)
        assert (reply["removed"], reply.get("held", 0)) == (len(removed), held)
        self.seen.update({"removed by a snapshot": len(removed) - held, "held by a snapshot": held})
        if consent:
            self._finish(reply["run"], consent=True)

    def post_version(self):
        """New values are all different, so that the model can tell from a row whether it was written."""
        key, number = self.pick.choice(KEYS["Product"]), next(self._numbers)
        choices = {"Name": f"n{number}", "Stock": BAD if self.pick.random() < 0.1 else number}
        fields = dict(self.pick.sample(sorted(choices.items()), self.pick.randint(1, 2)))
        post = Versioned(number // 4 + self.pick.randrange(6), None if self.pick.random() < 0.25 else fields)
        if self.model.product_posts[key] and self.pick.random() < 0.15:
            post = self.pick.choice(self.model.product_posts[key][-3:])
        print(key, post)
        record = {"GUIDProduct": key, "version": post.version, **(post.fields or {"Deleted": True})}
        reply, is_stale = self.bridge.post("Product", record), self.model.post_version(key, post)
        assert (reply["accepted"], reply.get("stale", 0)) == (not is_stale, is_stale)
        self.seen["stale versions"] += is_stale

    def post_list(self):
        """Lists overtake each other and come twice, and lines move between orders. No two lists share a version."""
        number, keys = next(self._numbers), self.pick.sample(KEYS["OrderLine"], self.pick.randrange(4))
        version = (number + self.pick.randrange(15)) * 1000 + number
        quantities = {key: self.pick.randint(1, 3) for key in keys}
        line_list = LineList(version, self.pick.choice(KEYS["Order"][:3]), quantities)
        if self.model.line_lists and self.pick.random() < 0.15:
            line_list = self.pick.choice(self.model.line_lists[-5:])
        print(line_list)
        lines = [{"key": key, "quantity": quantity} for key, quantity in line_list.quantities.items()]
        reply = send(self.bridge, {"order": line_list.order, "version": line_list.version, "lines": lines})
        removed, stale = self.model.post_list(line_list)
        assert (reply["rejected"], reply["removed"], reply["stale"]) == ([], len(removed), len(stale))
        self.seen.update({"removed by a list": len(removed), "stale lines": len(stale)})

    def post_tier(self):
        """The first system writes billing's column too."""
        key, fields = self.pick.choice(KEYS["Customer"]), {"Tier": self.pick.choice(TIERS)}
        self._post("Customer", key, fields, fields)

    def bill(self):
        """A repeat for a deleted row would be `unchanged` and not wait, so such a row gets a tier that is new."""
        for key in self.pick.sample(KEYS["Customer"], 2):
            tier = self.pick.choice(TIERS) if key in self.model.live("Customer") else f"t{next(self._numbers)}"
            print(key, tier)
            self.billing.post("Customer", customer(key, Tier=tier, Name="not billing's"))
            self.model.billing_buffer[key] = tier
        self._run_billing()

    def billing_snapshot(self):
        self.billing.post("Customer", [], snapshot=True, expect=0)
        self.model.post_empty_billing_snapshot()
        self._run_billing()
        self.seen["spared by a snapshot"] += len(self.model.billing_keys & self.model.live("Customer").keys())

    def drift(self):
        super().drift()
        self.billing.run(kind="reconcile", force=True)

    def repair(self):
        """The system that makes the rows is repaired first, as the manual says."""
        super().repair()
        run = self.billing.repair()
        assert (run["state"], self.billing.reconcile(), self.bridge.reconcile()) == ("succeeded", [], [])
        self.model.repair_billing()

    def compare(self):
        super().compare()
        assert sorted(item["key"] for item in self.billing.buffer("Customer")) == sorted(self.model.billing_buffer)

    def _run_billing(self):
        run = self.billing.run()
        assert run["state"] in ("succeeded", "partial"), run["error"]
        self.seen.update(f"billing {outcome}" for outcome in counts(run))
        self.model.run_billing()
