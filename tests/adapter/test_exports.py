from importlib.resources import files

import app
from app.files.errors import InputTooLarge, UnreadableInput
from app.mapping.errors import BadMapping


def test_the_package_is_typed_and_all_its_errors_have_one_root():
    exported = [*(getattr(app, name) for name in app.__all__), BadMapping, InputTooLarge, UnreadableInput]
    errors = [member for member in exported if isinstance(member, type) and issubclass(member, Exception)]
    assert len(errors) == 8
    assert all(issubclass(error, app.BridgeError) for error in errors)
    assert files(app).joinpath("py.typed").is_file()


def test_a_hook_may_write_to_the_buffer_since_it_runs_outside_any_transaction(with_set, meadow):
    async def work(system):
        books, authors = app.IntegrationAdapter(system, "Book"), app.IntegrationAdapter(system, "Author")
        books.add_source_record({"GUIDBook": 1})

        run = await books.integrate_records(lambda source, values: authors.add_source_record({"GUIDAuthor": 1}))

        assert (type(run), run.counts) == (app.Run, app.Counts(total=1, created=1))
        assert (await authors.integrate_records()).counts.created == 1

    with_set(work)
