"""A log record as text or as JSON. Nothing that a feed sends can begin a line in either."""

import json
import logging
from datetime import UTC, datetime

from .._printable import printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class TextFormat(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname} {printable(record.getMessage())}"
        if repeats := getattr(record, "suppressed", 0):
            line += f" (the last of {repeats:,} like it that were held back)"
        trace = self.formatException(record.exc_info).split("\n") if record.exc_info else []
        return "\n    ".join([line, *map(printable, trace)])


class JsonFormat(logging.Formatter):
    def __init__(self, role: str | None) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname,
            "logger": record.name,
            "role": self._role,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        extra = {k: v for k, v in vars(record).items() if k not in _STANDARD and v is not None}
        line |= {key: value for key, value in extra.items() if key not in line}
        return json.dumps(line, default=str)  # as ASCII, so with no other kind of line break
