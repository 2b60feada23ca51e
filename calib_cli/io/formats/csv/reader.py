"""CSV files as people save them, read as the table that a clean file would give."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from calib_cli.errors import CalibError, Limit, RowError
from calib_cli.io.cells.arrow import CODED_TEXT
from calib_cli.io.formats.base import FilePart, Known, Reader, Roles, Unparsed
from calib_cli.io.formats.csv.block_parser import BlockParser, Findings
from calib_cli.io.formats.csv.blocks import Span, csv_blocks, spans
from calib_cli.io.formats.csv.decimal_marks import DecimalMarks, Evidence
from calib_cli.io.formats.csv.guessed_types import GuessedTypes
from calib_cli.io.formats.csv.header import LINES_SEARCHED, CsvHeader, find_header
from calib_cli.io.formats.csv.splitting import FLOAT, Splitter
from calib_cli.io.formats.csv.totals import LastRows, suspect_of, total_lines
from calib_cli.io.formats.csv.units import is_units
from calib_cli.io.formats.text import Block, not_text, text_chunks
from calib_cli.io.location import Location
from calib_cli.options import InputOptions

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 20
_DATE_NAME = re.compile(r"(?i)(^|[ _.-])(date|day|ds|datetime|timestamp)($|[ _.-])")
_SERIAL_DATE = re.compile(r"[3-5]\d{4}([.,]\d+)?")
"""Days since 1900, as spreadsheets count them, for the years 1982 to 2064."""


class CsvFile(Reader):
    def __init__(
        self, location: Location, options: InputOptions, known: Known, separator: str | None = None
    ) -> None:
        self._location, self._encoding = location, options.encoding
        header = find_header(self._head(), separator or options.separator, known)
        if header is None:
            raise CalibError(f"{location.name} is empty. It needs a header and at least one row.")
        Limit.COLUMNS.check(len(header.names), location.name)
        names = [name or f"Unnamed: {i}" for i, name in enumerate(header.names[: header.width[0]])]
        self.schema = pa.schema((name, pa.string()) for name in names)
        self._header = self._with_units(header, options.missing)
        self._units = [row.first_line + 1 for row in self._header.rows[len(header.rows) :]]
        rows = self._header.whole_rows.values()
        sample = dict.fromkeys(names, ()) | dict(zip(names, zip(*rows, strict=True), strict=False))
        self._marks = DecimalMarks(options.decimal, header.separator, sample, location.name)
        self._serial = {name for name in names if _are_serial_dates(name, sample[name])}
        self._repetitive = {n for n, cells in sample.items() if 2 * len(set(cells)) < len(cells)}
        self._plain_numbers = {
            name
            for name, cells in sample.items()
            if _are_plain_numbers(self._header, name, cells) and self._marks.in_sample(name) == "."
        }
        self._spans = spans(location, self._encoding)
        """Empty if the file must be cut from its start, one block after another."""
        self._is_miscut = False
        self._lines_before = 0
        self._evidence: dict[str, list[Evidence]] = defaultdict(list)
        self._repeated_headers: set[int] = set()
        self._read: set[str] = set()
        self._file_mark: str | None = None
        self._guessed = GuessedTypes()
        self._last_rows: LastRows = {}
        self._totals: list[int] | None = None
        """Their lines, once the whole file has been seen."""

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[Unparsed]:
        self._read.update(columns)
        self._file_mark = self._marks.of_file(roles.numbers)
        self._lines_before = 0
        self._evidence.clear()
        positions = {name: self.schema.get_field_index(name) for name in columns}
        for piece in self._spans or self._blocks():
            if self._is_miscut:
                return
            own = roles._replace(guessed=set(roles.guessed) - self._guessed.text)
            coded = {*own.labels, *self._repetitive}.difference(own.numbers, own.guessed)
            floats = self._plain_numbers.intersection(own.numbers).difference(own.labels)
            types = dict.fromkeys(coded, CODED_TEXT) | dict.fromkeys(floats, pa.float64())
            parser = BlockParser(
                header=self._header,
                columns=positions,
                roles=own,
                types={index: types[name] for name, index in positions.items() if name in types},
                marks=self._marks,
                file_mark=self._file_mark,
                totals=self._totals or (),
            )
            nbytes = piece.stop - piece.start if isinstance(piece, Span) else len(piece.data)
            yield Unparsed(nbytes, partial(parser, piece), 0, isinstance(self._location.path, str))

    def learn(self, part: FilePart, findings: Findings) -> FilePart:
        self._is_miscut |= findings.is_miscut
        if self._is_miscut:
            return part
        before = self._lines_before
        self._lines_before += findings.span_lines
        if findings.error:
            raise CalibError(self._named(before + findings.error[0]) + findings.error[1])
        if not findings.has_floats:
            self._plain_numbers = set()
        self._repeated_headers.update(before + line for line in findings.repeated_headers)
        if findings.last_rows:
            self._last_rows = {before + line: row for line, row in findings.last_rows.items()}
        for name, evidence in findings.marks.items():
            self._evidence[name].append(evidence)
        for name, guess in findings.guesses.items():
            self._guessed.learn(name, guess)
        return part._replace(rows_before=before)

    def settle(self) -> bool:
        if self._is_miscut:
            return self._start_again()
        if self._totals is None:
            self._totals = self._find_totals()
            if self._totals:
                # What was learnt of the columns came partly from the totals.
                return self._start_again()
        return any([self._marks.settle(self._evidence, self._file_mark), self._guessed.settle()])

    def _start_again(self) -> bool:
        """Forget what was guessed, and read from the start, so that each block knows its lines."""
        self._spans, self._is_miscut, self._guessed = [], False, GuessedTypes()
        return True

    def place(self, number: int) -> str:
        return f"line {number:,}"

    def left_out(self) -> list[str]:
        lines = dict.fromkeys(self._units, "units") | dict.fromkeys(self._totals or (), "totals")
        lines |= dict.fromkeys(self._repeated_headers, "the header again")
        return [f"{self.place(line)} ({what})" for line, what in sorted(lines.items())]

    def serial_dates(self) -> list[str]:
        return sorted(self._serial & self._read)

    def _named(self, line: int) -> str:
        return f"{self._location.name}, {self.place(line)}"

    def _head(self) -> str:
        """The first lines, whole."""
        text, lines = "", 0
        for chunk in text_chunks(self._location, self._encoding, _HEAD_BYTES // 4):
            text, lines = text + chunk, lines + max(map(chunk.count, "\r\n"))
            enough = lines > (_HEAD_LINES if len(text) >= _HEAD_BYTES else LINES_SEARCHED)
            if enough or len(text) > Limit.LINE_BYTES.most:
                end = max(text.rfind("\n"), text.rfind("\r"))
                Limit.LINE_BYTES.check(len(text) - end, self._location.name)
                text = text[:end]
                break
        if "\0" in text[:1000].partition("\n")[0]:
            raise not_text(self._location, self._encoding or "utf-8")
        return text

    def _with_units(self, header: CsvHeader, missing: Collection[str]) -> CsvHeader:
        """The header, taking in the row below it if that gives units."""
        rows = header.whole_rows
        if not rows or (line := header.sample[0].first_line + 1) not in rows:
            return header
        units = is_units(list(rows.values()), missing)
        if units is None:
            raise CalibError(
                f"{self._named(line)} has a word among its numbers, as a row of units would. If it "
                "is one, remove it. If the word stands for a missing value, name it by --missing."
            )
        if units:
            return replace(header, rows=[*header.rows, header.sample[0]], sample=header.sample[1:])
        return header

    def _blocks(self) -> Iterator[Block]:
        return csv_blocks(self._location, self._encoding, self._header)

    def _find_totals(self) -> list[int]:
        usual = self._marks.of_file(()) or "."
        marks = [self._marks.in_sample(name) or usual for name in self.schema.names]
        last = suspect_of(self._header.whole_rows | self._last_rows, marks)
        if last is None:
            return []
        split, every = Splitter(self._header).split, range(len(self.schema))
        try:
            return total_lines((split(block, every) for block in self._blocks()), last, marks)
        except RowError as error:
            raise CalibError(self._named(error.row) + error.message) from None


def _are_plain_numbers(header: CsvHeader, name: str, cells: Sequence[str]) -> bool:
    """Whether the first cells are floats as programs write them, under a name of one line."""
    is_named = len(header.rows) == 1 and name in header.names
    return is_named and all(map(FLOAT.fullmatch, filter(None, cells)))


def _are_serial_dates(name: str, cells: Sequence[str]) -> bool:
    is_named = _DATE_NAME.search(name) and any(cells)
    return bool(is_named) and all(map(_SERIAL_DATE.fullmatch, filter(None, cells)))
