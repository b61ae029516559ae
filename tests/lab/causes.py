"""A buffer with several causes in it, and a receiver of notifications."""

import json
from contextlib import contextmanager

from standardwebhooks.webhooks import Webhook

from tests.lab.processes import eventually, serving

SECRET = "whsec_c2VjcmV0LW9mLXRoZS1yZWNlaXZlcg=="
TOKEN = "token-in-the-path"


def leave_three_causes(bridge, lab, each=3):
    """Coupons whose code is taken, coupons with a bad percentage, and coupons with a bad link. Returns the run."""
    lab.sql("INSERT INTO Coupon (GUIDCoupon, Code) VALUES " + ", ".join(f"('hand{n}', 'C{n}')" for n in range(each)))
    coupons = [{"GUIDCoupon": f"taken{n}", "Code": f"C{n}"} for n in range(each)]
    coupons += [{"GUIDCoupon": f"percent{n}", "Code": f"P{n}", "Percent": "lots"} for n in range(each + 1)]
    coupons += [{"GUIDCoupon": f"link{n}", "_Dest_IDEntity_IDShop_Via_KeyCustomer": 1} for n in range(each + 2)]
    return bridge.deliver("Coupon", coupons)


def groups(bridge, entity, **filters):
    found = bridge.items(f"{bridge.entity(entity)}/problem-groups", **filters)
    return [(item["state"], item["code"], item["field"], item["count"]) for item in found]


class Receiver:
    """It answers with `status`, or never if that is None. `messages` are those that it took."""

    def __init__(self):
        self.status, self.attempts, self.messages = 204, [], []

    @contextmanager
    def running(self):
        with serving(self, lifespan="off") as address:
            self.url = f"{address}/hooks/{TOKEN}"
            yield self

    def config(self, **more):
        return [{"URL": self.url, "Secret": SECRET, **more}]

    @property
    def types(self):
        return [message["type"].removeprefix("run.") for message in self.messages]

    def awaited(self, event):
        eventually(lambda: event in self.types, what=f"the notification {event}")
        return self.messages[self.types.index(event)]["data"]

    async def __call__(self, scope, receive, send):
        body, more = b"", True
        while more:
            message = await receive()
            body, more = body + message["body"], message["more_body"]
        headers, status = {name.decode(): value.decode() for name, value in scope["headers"]}, self.status
        self.attempts.append(headers.get("webhook-id"))
        if status is None:
            await receive()
            return
        if status < 300:
            self.messages.append(Webhook(SECRET).verify(body, headers) if "webhook-id" in headers else json.loads(body))
        await send({"type": "http.response.start", "status": status, "headers": []})
        await send({"type": "http.response.body", "body": b""})
