"""Writes that arrive together share one transaction."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from app.store.engine.errors import translated

T = TypeVar("T")
_Job = tuple[Callable[[Connection], Any], Future[Any]]


class CommitGroup:
    def __init__(
        self,
        transaction: Callable[[], AbstractContextManager[Connection]],
        threads: Executor,
        after_answers: Callable[[], None],
    ) -> None:
        self._transaction, self._threads, self._after_answers = transaction, threads, after_answers
        self._waiting: deque[_Job] = deque()
        self._turn = threading.Lock()

    def add(self, work: Callable[[Connection], T]) -> Future[T]:
        """The result comes after the commit."""
        done: Future[T] = Future()
        self._waiting.append((work, done))
        if not self._turn.locked():
            self._threads.submit(self._commit_waiting)
        return done

    def _commit_waiting(self) -> None:
        # Whoever holds the turn looks at the queue again after releasing it, so no write is left behind.
        while self._waiting and self._turn.acquire(blocking=False):
            try:
                taken = [self._waiting.popleft() for _ in range(len(self._waiting))]
                self._commit([job for job in taken if job[1].set_running_or_notify_cancel()])
                self._after_answers()
            finally:
                self._turn.release()

    def _commit(self, jobs: list[_Job]) -> None:
        try:
            with self._transaction() as connection:
                if len(jobs) == 1:
                    answers: list[Callable[[], None]] = [partial(jobs[0][1].set_result, jobs[0][0](connection))]
                else:
                    answers = [_in_savepoint(connection, *job) for job in jobs]
        except Exception as error:
            answers = [partial(done.set_exception, error) for _, done in jobs]
        for answer in answers:
            answer()


def _in_savepoint(connection: Connection, work: Callable[[Connection], Any], done: Future[Any]) -> Callable[[], None]:
    """Return a function that gives the caller its answer. This raises only if the whole transaction is lost."""
    # SQLAlchemy's own savepoints each get a new name, and so a new statement to compile and prepare.
    connection.exec_driver_sql("SAVEPOINT job")
    try:
        result = work(connection)
    except Exception as error:
        try:
            connection.exec_driver_sql("ROLLBACK TO job")
        except SQLAlchemyError:
            raise error from None
        return partial(done.set_exception, translated(error))
    connection.exec_driver_sql("RELEASE job")
    return partial(done.set_result, result)
