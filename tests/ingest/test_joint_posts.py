"""Small posts that arrive together are stored together, and each still gets its own answer."""

import asyncio

from app import Settings, open_bridge
from app.ingest.joint_posts import JointPosts
from app.ingest.submission import Submission, ingest
from app.records.incoming import IncomingRecord
from app.records.jsonio import decode
from app.store import entities
from app.store.buffer import buffer


def post_together(config, *posts):
    """Each post's count of accepted records or its refusal's code, and then the buffered customers."""

    async def post(system, joint_posts, records):
        submission = Submission([IncomingRecord(n, "Customer", record) for n, record in enumerate(records)], small=True)
        return await ingest(system, submission, lambda batch, *_: batch.accepted, joint_posts)

    async def main():
        async with open_bridge(Settings.model_validate(config)) as bridge:
            system, joint_posts = bridge.systems["default"], JointPosts()
            answers = await asyncio.gather(
                *(post(system, joint_posts, records) for records in posts), return_exceptions=True
            )
            entity = await bridge.database.read(entities.find, "default", "Customer")
            rows = await bridge.database.read(buffer.page, entity.id, "pending", 0, 100)
            assert entity.pending == len(rows)
            return [getattr(answer, "code", answer) for answer in answers], [decode(row.text) for row in rows]

    return asyncio.run(main())


def test_posts_to_one_key_merge_in_order_of_arrival(configure, either_database):
    posts = [{"GUIDCustomer": 1, "Name": "A", "Tier": "x"}], [{"GUIDCustomer": 2}, {"GUIDCustomer": 1, "Name": "B"}]

    assert post_together(configure(), *posts) == (
        [1, 2],
        [{"GUIDCustomer": 1, "Name": "B", "Tier": "x"}, {"GUIDCustomer": 2}],
    )


def test_only_the_post_that_overfills_the_buffer_is_refused(configure, either_database):
    posts = [[{"GUIDCustomer": n}] for n in (1, 2, 3, 1)]

    answers, buffered = post_together(configure(Limits={"BufferDepth": 2}), *posts)

    assert (answers, buffered) == ([1, 1, "buffer_full", 1], [{"GUIDCustomer": 1}, {"GUIDCustomer": 2}])


def test_only_the_post_that_makes_a_record_too_large_is_refused(configure, either_database):
    first, second, other = (
        {"GUIDCustomer": 1, "Name": "x" * 700},
        {"GUIDCustomer": 1, "Notes": "y" * 700},
        {"GUIDCustomer": 2},
    )

    answers, buffered = post_together(configure(Limits={"RecordBytes": 1024}), [first], [second], [other])

    assert (answers, buffered) == ([1, "invalid_records", 1], [first, other])
