"""Writes that arrive together share one transaction."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

T = TypeVar("T")
_Job = tuple[Callable[[Connection], Any], Future[Any]]


class CommitGroup:
    def __init__(self, transaction: Callable[[], AbstractContextManager[Connection]], threads: Executor) -> None:
        self._transaction, self._threads = transaction, threads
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
            finally:
                self._turn.release()

    def _commit(self, jobs: list[_Job]) -> None:
        answers: list[Callable[[], None]] = []
        try:
            with self._transaction() as connection:
                for work, done in jobs:
                    try:
                        with _savepoint(connection) if len(jobs) > 1 else nullcontext():
                            answers.append(partial(done.set_result, work(connection)))
                    except Exception as error:
                        if len(jobs) == 1 or isinstance(error, SQLAlchemyError):
                            raise
                        answers.append(partial(done.set_exception, error))
        except Exception as error:
            answers = [partial(done.set_exception, error) for _, done in jobs]
        for answer in answers:
            answer()


@contextmanager
def _savepoint(connection: Connection) -> Iterator[None]:
    # SQLAlchemy's own gives each a new name, and so a new statement to compile and prepare.
    connection.exec_driver_sql("SAVEPOINT job")
    try:
        yield
    except SQLAlchemyError:
        raise  # The whole transaction is given up.
    except Exception:
        connection.exec_driver_sql("ROLLBACK TO job")
        raise
    connection.exec_driver_sql("RELEASE job")
