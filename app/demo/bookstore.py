"""A made-up bookstore."""

from app.bridge import Bridge
from app.demo.sandbox_table import Model
from app.ingest.events.intake import take_events
from app.ingest.events.mapped import Event, MappedEvents
from app.ingest.submission import Submission, ingest
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record, encode, to_text
from app.records.options import DEFAULT_SYSTEM
from app.store.runs import runs
from app.store.runs.runs import Run, RunRequest

MODEL: Model = {
    "Author": {"guid": 128, "columns": {"Name": "String 100"}},
    "Book": {"guid": 128, "columns": {"Title": "String 60", "PublicationYear": "Integer", "IDAuthor": "Integer"}},
    "Review": {"guid": 128, "columns": {"Stars": "Integer", "Text": "Text", "IDBook": "Integer"}},
}

_LONG_TITLE = "A Complete and Exhaustive Account of Every Hedge, Ditch and Stile Between Here and the Sea"
_WITHDRAWN = {"Book": [{"GUIDBook": "draft", "Title": "An Unfinished Draft"}]}
# Children come first here, to show that the order of posting does not matter.
_STOCK: dict[str, list[Record]] = {
    "Review": [
        {"GUIDReview": "r1", "GUIDBook": "tides", "Stars": 5, "Text": "Read it twice."},
        {"GUIDReview": "r2", "GUIDBook": "hedges", "Stars": "3", "Text": "Thorough."},
    ],
    "Book": [
        {"GUIDBook": "tides", "GUIDAuthor": "wren", "Title": "Tide Tables for Landlubbers", "PublicationYear": 2019},
        {"GUIDBook": "moths", "GUIDAuthor": "wren", "Title": "The Moth Census", "PublicationYear": "2021"},
        {"GUIDBook": "hedges", "GUIDAuthor": "finch", "Title": _LONG_TITLE, "PublicationYear": 1998},
        {"GUIDBook": "draft", "Deleted": True},
    ],
    "Author": [
        {"GUIDAuthor": "wren", "Name": "Sample Author Wren"},
        {"GUIDAuthor": "finch", "Name": "Sample Author Finch"},
    ],
}
_TROUBLE: dict[str, list[Record]] = {
    "Review": [{"GUIDReview": "r3", "GUIDBook": "clouds", "Stars": 4, "Text": "Its book has not been posted yet."}],
    "Book": [{"GUIDBook": "almanac", "GUIDAuthor": "finch", "Title": "An Undated Almanac", "PublicationYear": "n/a"}],
}
# In these events, a shop sends a book with all of its reviews.
EVENTS = [
    {
        "Entity": "Review",
        "Where": {"Record.type": "book.reviewed"},
        "Each": "Record.book.reviews",
        "Within": "GUIDBook",
        "Version": "{~D:Record.sent_at~}",
        "GUIDTemplate": "{~D:Item.id~}",
        "Mappings": {"GUIDBook": "{~D:Record.book.id~}", "Stars": "{~D:Item.stars~}", "Text": "{~D:Item.text~}"},
    }
]
_REVIEWS = [{"id": "r4", "stars": 4, "text": "Counted along."}, {"id": "r5", "stars": 2, "text": "Too few moths."}]
_EVENT = {"type": "book.reviewed", "sent_at": "2024-03-01T10:00:00Z", "book": {"id": "moths", "reviews": _REVIEWS}}


async def push(bridge: Bridge) -> Run:
    await _deliver(bridge, _WITHDRAWN)
    return await _deliver(bridge, _STOCK)


async def add_more(bridge: Bridge) -> None:
    system, feed = bridge.systems[DEFAULT_SYSTEM], bridge.feeds[DEFAULT_SYSTEM]
    await take_events(MappedEvents(system, feed, [Event(encode(_EVENT))], {}, False), None, None, lambda *_: "")
    await _deliver(bridge, _TROUBLE)


def next_steps(address: str) -> list[str]:
    records = f"{address}/v1/systems/default/entities/Book/records"
    book = '{"GUIDBook": "clouds", "GUIDAuthor": "wren", "Title": "Naming Clouds"}'
    event = to_text(_EVENT | {"sent_at": "2024-03-02T10:00:00Z", "book": {"id": "moths", "reviews": _REVIEWS[:1]}})
    return [
        "",
        'Added since, to explore: the book "almanac" has a bad year, and the review "r3" waits for its book.',
        "Post that book to the sandbox, and the review follows:",
        f"  curl '{records}?run=true' -H 'Content-Type: application/json' -d '{book}'",
        'The book "moths" got two reviews from one nested event. A newer event with only one deletes the other:',
        f"  curl '{address}/v1/systems/default/events?run=true' -H 'Content-Type: application/json' -d '{event}'",
        "",
        f"API reference: {address}/docs",
        f"Status page:   {address}/",
    ]


async def _deliver(bridge: Bridge, records: dict[str, list[Record]]) -> Run:
    incoming = [
        IncomingRecord(position, entity, record)
        for entity in records
        for position, record in enumerate(records[entity])
    ]
    run_id = await ingest(
        bridge.systems[DEFAULT_SYSTEM], Submission(incoming, run=RunRequest()), lambda _, run, __: run.id if run else ""
    )
    bridge.worker.wake.set()
    await bridge.worker.executor.wait_for(run_id, 60)
    return await bridge.database.read(runs.get, run_id)
