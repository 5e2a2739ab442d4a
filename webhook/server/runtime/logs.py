"""One JSON object a line on standard error, from podrank and its libraries alike."""

import logging
import sys

import msgspec
import structlog
from aiohttp.http import HttpProcessingError

log = structlog.get_logger()


def configure_logs(level: str) -> None:
    threshold = logging.getLevelNamesMapping()[level.upper()]
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(lambda event, **_: msgspec.json.encode(event, enc_hook=str)),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.BytesLoggerFactory(sys.stderr.buffer),
        cache_logger_on_first_use=True,
    )
    # Below WARNING, the Kubernetes client logs whole bodies, the certificate Secret's among them.
    logging.basicConfig(level=max(threshold, logging.WARNING), handlers=[_Libraries()], force=True)
    logging.captureWarnings(capture=True)


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError | ConnectionError):
            # The caller's fault. The message quotes what was sent, which may be a token.
            log.debug("bad_connection", cause=type(error).__name__)
        else:
            log.log(
                record.levelno, "library", logger=record.name, message=record.getMessage(), exc_info=error
            )
