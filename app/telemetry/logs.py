"""JSON logs: fixed event names with IDs and counts, never a record or a secret."""

import logging
import sys
import traceback
from pathlib import Path

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


def _describe_exception(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    """An exception's message may quote a record, so only its type and frames are logged."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        frames = traceback.extract_tb(error.__traceback__)
        event["exception"] = type(error).__name__
        event["frames"] = [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
    return event


_SHARED: list[Processor] = [
    structlog.contextvars.merge_contextvars,
    structlog.stdlib.add_log_level,
    structlog.processors.TimeStamper(fmt="iso"),
    _describe_exception,
]
_RENDER = structlog.processors.JSONRenderer()

# The logger ignores structlog's global configuration, whose default prints the local variables of a traceback.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("meadow_bridge"),
    [structlog.stdlib.filter_by_level, *_SHARED, _RENDER],
    structlog.stdlib.BoundLogger,
).bind()


def configure_logging(level: str) -> None:
    ours, others = logging.StreamHandler(sys.stderr), logging.StreamHandler(sys.stderr)
    others.setFormatter(structlog.stdlib.ProcessorFormatter(processor=_RENDER, foreign_pre_chain=_SHARED))
    # At lower levels, libraries log URLs, which hold keys and may hold a token.
    logging.basicConfig(handlers=[others], level=logging.WARNING, force=True)
    logger = logging.getLogger("meadow_bridge")
    logger.handlers, logger.propagate = [ours], False
    logger.setLevel(level)
