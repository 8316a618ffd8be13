"""Streams named columns from a CSV file, however it was saved, or from a Parquet file."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from .._errors import InputError
from . import cells as cell_readers
from .inputs import HEAD_SIZE, Input

SEPARATORS = ",;\t|"
MOST_TITLE_LINES = 100
LONGEST_LINE = 1 << 20
PARQUET_BATCH_ROWS = 32_768
PARQUET_BATCH_BYTES = 64 << 20

_DECIMAL_COMMA = re.compile(rb"[\t|][-\d.]+,(\d\d?|\d{4,})[\t|\r\n]")
_JSON = re.compile(r'\{\s*"[^"]+"\s*:|^\s*\[.*,.*\]\s*$')


def _plain(title: str) -> str:
    return re.sub(r"[\W_]+", "", title).casefold()


def _split_line(text: str, separator: str) -> list[str]:
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True))


class _WholeLines(io.RawIOBase):
    """Holds back the text after the last line end. At the end, `keeps_tail` judges that text.

    A line of more than LONGEST_LINE bytes is passed on in parts, for the CSV reader to refuse.
    Bytes that are not UTF-8 become U+FFFD, since that reader cannot report a row with them.
    """

    def __init__(self, source: Input, keeps_tail: Callable[[bytes], bool]) -> None:
        self._source, self._keeps_tail = source, keeps_tail
        self._piece = memoryview(bytearray(LONGEST_LINE))
        self._ready, self._tail, self._has_ended = memoryview(b""), b"", False

    def readable(self) -> bool:
        return True

    def _read_more(self) -> bytes:
        size = self._source.readinto(self._piece)
        data = self._tail + self._piece[:size]
        if size == 0:
            self._has_ended = True
            return data if data and self._keeps_tail(data) else b""
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - end > LONGEST_LINE:
            end = len(data)
        self._tail = data[end:]
        return data[:end]

    def readinto(self, buffer: Any) -> int:
        while not (self._ready or self._has_ended):
            data = self._read_more()
            self._ready = memoryview(
                data if data.isascii() else data.decode(errors="replace").encode()
            )
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        return size


class ColumnFile:
    """`titles` gives each column's possible titles, best first. `column_map` overrides it.

    A last row with no line end may have been cut short. With `doubts_last_row`, the source then
    counts as cut. The row is left out whenever a cut may have shortened a cell that is read.
    """

    def __init__(
        self,
        source: Input,
        titles: Mapping[str, Iterable[str]],
        column_map: Mapping[str, str],
        *,
        doubts_last_row: bool = False,
    ) -> None:
        for name in sorted(column_map.keys() - titles.keys()):
            raise InputError(f"--column: {name!r} is not one of {', '.join(titles)}")
        self.source = source
        self.is_csv = source.kind() == "csv"
        self.decimal_comma = False
        self.left_out_last_row = False
        self.last_words: Collection[str] = ()  # a row that ends in one of these is whole
        self._doubts_last_row = doubts_last_row
        self.header: list[str] = []
        self.found: dict[str, int] = {}  # a caller may remove columns until it starts to read
        self._titles = {name: list(each) for name, each in titles.items()}
        self._titles |= {name: [title] for name, title in column_map.items()}
        self._mapped = set(column_map)
        self._batches = self._open_csv() if self.is_csv else self._open_parquet()
        self.require(*sorted(column_map))

    def place(self, position: int) -> str:
        return f"{self.source.name}: {'line' if self.is_csv else 'row'} {position}"

    def has_title(self, title: str) -> bool:
        return _plain(title) in map(_plain, self.header)

    def also_read(self, names: Iterable[str]) -> None:
        """Before reading starts, add those of these columns that the file has."""
        self._titles |= {name: [name] for name in names}
        self._choose_columns(self.header)

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.found:
                raise InputError(
                    f"{self.source.name}: no column is named {self._titles[name][0]!r} (they are "
                    f"{', '.join(map(repr, self.header[:30]))}); say which it is with "
                    f"--column {name}=NAME"
                )

    def _match(self, header: list[str]) -> dict[str, list[int]]:
        plain = [_plain(title) for title in header]
        taken = {_plain(self._titles[name][0]) for name in self._mapped}
        matches = {}
        for name, titles in self._titles.items():
            for wanted in map(_plain, reversed(titles)):
                if wanted in plain and (name in self._mapped or wanted not in taken):
                    matches[name] = [index for index, title in enumerate(plain) if title == wanted]
        return matches

    def _choose_columns(self, header: list[str]) -> None:
        self.header = header
        for name, indexes in self._match(header).items():
            if len(indexes) > 1:
                raise InputError(f"{self.source.name}: two columns are named {name!r}")
            self.found[name] = indexes[0]

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The line number, separator and titles of the line that names the most columns."""
        lines = self.source.head().splitlines()[:MOST_TITLE_LINES]
        candidates = [
            (number, separator, _split_line(text, separator))
            for number, line in enumerate(lines, start=1)
            if (text := line.decode("utf-8-sig", "replace").strip("\0"))
            for separator in SEPARATORS
        ]
        if not candidates:
            raise InputError(f"{self.source.name}: line 1: there is no header, only empty lines")
        return max(candidates, key=lambda each: (len(self._match(each[2])), len(each[2])))

    def _refuse_other_format(self, header_line: int, header: list[str]) -> None:
        """When no title is recognised, raise if the file is JSON or has an unknown separator."""
        lines = self.source.head().splitlines()[:header_line]
        texts = [line.decode("utf-8-sig", "replace") for line in lines]
        if _JSON.search(texts[-1]):
            raise InputError(
                f"{self.place(header_line)}: this is JSON, not CSV; of JSON, load and vwap read "
                "only a WebSocket venue's frames, each on a line as `receive seconds: frame`"
            )
        for number, text in enumerate(texts, start=1):
            has_titles = len(self._match(re.split(r"[^\w]+", text))) > 1
            if not set(text) & set(SEPARATORS) and (has_titles or (text and len(header) == 1)):
                raise InputError(
                    f"{self.place(number)}: {text[:60]!r} is one column; columns must be "
                    "separated by commas, semicolons, tabs or bars"
                )

    def _open_csv(self) -> Iterator[tuple[Any, Any]]:
        number, separator, header = self._find_header()
        if not self._match(header):
            self._refuse_other_format(number, header)
        self._choose_columns(header)
        head = self.source.head()
        self._doubts_last_row &= len(head) >= HEAD_SIZE or len(head.splitlines()) > number
        self.decimal_comma = separator == ";" or (
            separator != "," and _DECIMAL_COMMA.search(head) is not None
        )
        return self._read_csv(number, separator, len(header))

    def _keeps_last_row(self, separator: str, row: bytes) -> bool:
        """Judge a last row that has no line end. One that ends in a closing quote is whole."""
        text = row.decode(errors="replace")
        if not (text.strip(" \t\x1a") and (self._doubts_last_row or self.source.was_cut)):
            return True
        cells = re.sub(r'"[^"]*"', '"', text).split(separator) if text.count('"') % 2 == 0 else []
        has_every_cell = len(cells) >= len(self.header)
        if has_every_cell and (
            text.endswith(("\x1a", '"')) or cells[-1].strip().lower() in self.last_words
        ):
            return True
        self.source.was_cut = True
        self.left_out_last_row = not has_every_cell or len(self.header) - 1 in self.found.values()
        return not self.left_out_last_row

    def _read_csv(self, header_line: int, separator: str, width: int) -> Iterator[tuple[Any, Any]]:
        names = [str(index) for index in range(width)]
        wanted = {names[index] for index in self.found.values()}
        types = {name: pa.string() if name in wanted else pa.binary() for name in names}
        blank_lines: list[int] = []
        misfits: list[Any] = []

        def judge_misfit(row: Any) -> str:
            if row.text.strip(separator + ' \t"\x1a'):
                misfits.append(row)
                return "error"
            blank_lines.append(row.number)
            return "skip"

        next_line = header_line + 1
        try:
            for batch in pyarrow.csv.open_csv(
                io.BufferedReader(
                    _WholeLines(self.source, partial(self._keeps_last_row, separator))
                ),
                pyarrow.csv.ReadOptions(
                    use_threads=False, skip_rows=header_line, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge_misfit,
                ),
                pyarrow.csv.ConvertOptions(column_types=types),
            ):
                lines = np.arange(next_line, next_line + len(batch) + len(blank_lines))
                lines = lines[~np.isin(lines, blank_lines)][: len(batch)]
                next_line = int(lines.max(initial=next_line - 1)) + 1
                blank_lines[:] = [line for line in blank_lines if line >= next_line]
                self._refuse_swallowed_rows(batch, lines, separator)
                yield {name: batch[names[index]] for name, index in self.found.items()}, lines
        except pa.ArrowInvalid as error:
            if misfits:
                counts = f"{misfits[0].actual_columns} cells, and the header has {width}"
                raise InputError(f"{self.place(misfits[0].number)}: it has {counts}") from None
            if "straddl" in str(error):
                cause = "a row from here on is longer than a megabyte, or a quote is not closed"
                raise InputError(f"{self.place(next_line)}: {cause}") from None
            if not re.search("Empty CSV file|Could not skip initial", str(error)):  # no rows
                raise InputError(f"{self.source.name}: not CSV: {error}") from None

    def _refuse_swallowed_rows(self, batch: Any, lines: Any, separator: str) -> None:
        """A quote that is never closed makes the rows after it part of one cell."""
        row_inside = rf"\n([^\n]*[{separator}]){{{batch.num_columns - 1}}}"
        for cells in batch.columns:
            if pc.any(pc.match_substring(cells, "\n")).as_py():
                index = pc.index(pc.match_substring_regex(cells, row_inside), True).as_py()
                if index >= 0:
                    raise InputError(f"{self.place(lines[index])}: a quote is not closed")

    def _open_parquet(self) -> Iterator[tuple[Any, Any]]:
        if not self.source.is_file:
            raise InputError(
                f"{self.source.name}: Parquet must be a file, since it is read by parts"
            )
        try:
            file = pyarrow.parquet.ParquetFile(pa.OSFile(self.source.path))
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{self.source.name}: damaged Parquet: {error}") from None
        self._choose_columns(file.schema_arrow.names)
        return self._read_parquet(file)

    def _with_coded_text(self, file: Any, titles: set[str]) -> Any:
        """Reopen the file with text as dictionaries, so that a huge value is not copied per row."""
        texts = [
            column.path
            for column in file.schema
            if column.path in titles and column.physical_type == "BYTE_ARRAY"
        ]
        return pyarrow.parquet.ParquetFile(
            pa.OSFile(self.source.path), metadata=file.metadata, read_dictionary=texts
        )

    def _read_parquet(self, file: Any) -> Iterator[tuple[Any, Any]]:
        titles = {name: file.schema_arrow.names[index] for name, index in self.found.items()}
        done = 0
        try:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = max((g.total_byte_size // max(g.num_rows, 1) for g in groups), default=0)
            batch_rows = min(PARQUET_BATCH_BYTES // max(row_bytes, 1) + 1, PARQUET_BATCH_ROWS)
            wanted = set(titles.values())
            coded = self._with_coded_text(file, wanted)
            for batch in coded.iter_batches(batch_rows, columns=sorted(wanted)):
                rows = np.arange(done + 1, done + len(batch) + 1)
                done += len(batch)
                self.source.report_share(done / file.metadata.num_rows)
                yield {name: batch[title] for name, title in titles.items()}, rows
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self.place(done + 1)}: damaged Parquet: {error}") from None

    def _normalise(self, cells: Any) -> Any:
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        if cells.type in (pa.large_string(), pa.string_view(), pa.null()):
            cells = cells.cast(pa.string())
        return cell_readers.tidy(cells) if self.is_csv else cells

    def tables(self, convert: Callable[[str, Any], Any]) -> Iterator[Any]:
        """Yield the converted columns, with `position`: the line or row that each came from."""
        for raw, positions in self._batches:
            try:
                for name, cells in raw.items():
                    cell_readers.refuse_long(cells, name)
                    if self.is_csv:
                        is_garbled = pc.match_substring(cells, "\ufffd")
                        cell_readers.refuse_any(cells, is_garbled, name, "is not CSV in UTF-8")
            except cell_readers.CellError as error:
                raise InputError(f"{self.place(positions[error.index])}: {error}") from None
            table = pa.table({name: self._normalise(cells) for name, cells in raw.items()})
            filled = np.logical_or.reduce([cells.is_valid().to_numpy() for cells in table.columns])
            table, positions = table.filter(filled), positions[filled]
            if len(table) == 0:
                continue
            columns = {"position": pa.array(positions)}
            for name in raw:
                try:
                    columns[name] = convert(name, table[name].combine_chunks())
                except cell_readers.CellError as error:
                    raise InputError(f"{self.place(positions[error.index])}: {error}") from None
                except pa.ArrowException:
                    kind = raw[name].type
                    raise InputError(f"{self.source.name}: {name} cannot be {kind}") from None
            yield pa.table(columns)
