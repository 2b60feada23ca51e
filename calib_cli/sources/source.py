"""Any number of files, or a frame, as one table whose columns are matched by name."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, Limit, quoted
from calib_cli.options import InputOptions
from calib_cli.sources.cells import (
    ROW,
    as_text,
    categories,
    is_date,
    is_number,
    is_text,
    plain,
    spelt_as,
)
from calib_cli.sources.csv_blocks import Block
from calib_cli.sources.csv_file import CsvFile, Roles
from calib_cli.sources.csv_header import Known
from calib_cli.sources.frames import Frame
from calib_cli.sources.names import Names, flat_name
from calib_cli.sources.nested import Leaf, extract, leaves
from calib_cli.sources.parquet import ParquetFile
from calib_cli.sources.paths import Location, locate
from calib_cli.sources.rows import Part, Rows, chained, unique
from calib_cli.sources.stored import MEMORY_BYTES, store
from calib_cli.sources.workspace import Workspace

FILE, FOLDER, HUB_MODEL = "@file", "@folder", "@hub"
PLACES = (FILE, FOLDER, HUB_MODEL)
"""Columns that every file has, made from its path."""

_LINE_BITS = 40
_CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_EXTENSION = re.compile(r"(?i)\.(parquet|parq|pq|[ct]sv|txt)(\.gz|\.zst)?$")
_HUB_FILE = re.compile(r"\d{4}-\d\d-\d\d-(.+)")


class _Member:
    """One file, with the names by which its columns are found."""

    def __init__(self, reader: CsvFile | ParquetFile | Frame, name: str) -> None:
        self.reader, self.name = reader, name
        Limit.COLUMNS.check(len(reader.schema), name)
        found = [leaf for field in reader.schema for leaf in leaves(field.name, field.type)]
        self.leaves = dict(found)
        self.names = Names((name for name, _ in found), name)
        partitions = {} if isinstance(reader, Frame) else reader.location.partitions
        self.constants = {key: text for key, text in partitions.items() if key not in self.names}


class Source:
    def __init__(
        self, data: Any, options: InputOptions, known: Known, workspace: Workspace, first: int = 0
    ) -> None:
        """`first` numbers the files after those of another source."""
        self._workspace, self._first = workspace, first
        self.files: list[str] = []
        if (paths := _paths(data)) is None:
            self._members = [_Member(Frame(data), "The table")]
        else:
            locations = locate(paths, workspace)
            self._members = [_Member(_open(at, options, known), at.name) for at in locations]
            self.files = [location.name for location in locations]
        self.place = self._members[0].name
        self.types: dict[str, pa.DataType] = {}
        self.stored: list[str] = []
        """The columns as the files have them, without the fields of nested ones."""
        self.names = self._match_columns()
        for member, places in zip(self._members, _places(self.files), strict=False):
            member.constants |= places

    def __len__(self) -> int:
        return len(self._members)

    @property
    def schemas(self) -> list[pa.Schema]:
        return [member.reader.schema for member in self._members]

    @property
    def is_hub(self) -> bool:
        """Whether every file is named <date>-<model>, as in a forecast hub."""
        return all(member.constants.get(HUB_MODEL) for member in self._members)

    def _match_columns(self) -> Names:
        listed: list[str] = []
        names = Names(listed, self.place)
        for member in self._members:
            own = dict(member.leaves)
            own |= {name: Leaf(name, (), pa.string()) for name in member.constants}
            new = [name for name in own if name not in names and not names.find(name)]
            if new:
                self.types |= {name: _plain_type(own[name].type) for name in new}
                self.stored += [name for name in new if not own[name].path]
                repeats = [] if listed else _repeats(member.reader.schema.names)
                listed += new + repeats
                names = Names(listed, self.place)
        Limit.COLUMNS.check(len(self.stored), self.place)
        return names

    def place_of(self, row: int) -> str | None:
        """The file and line of a `ROW` number, if it is from this source."""
        index, line = divmod(row, 1 << _LINE_BITS)
        if not 0 <= index - self._first < len(self):
            return None
        member = self._members[index - self._first]
        return f"{member.name}, {'line' if isinstance(member.reader, CsvFile) else 'row'} {line:,}"

    def read(self, columns: Sequence[str], roles: Roles, optional: Collection[str] = ()) -> Rows:
        """These columns and `ROW`. A file may lack only the `optional` ones."""
        found = [self._resolve(member, columns, optional) for member in self._members]
        pieces = sorted(
            [*self._parse_csv(found, roles), *self._other_pieces(found)], key=lambda piece: piece[0]
        )
        types = {}
        for name in columns:
            kinds = {own[name] for _, _, _, own in pieces if name in own}
            types[name] = _common_type(name, kinds or {pa.string()})
        typed = {
            name: _plain_type(kind)
            for _, before, _, own in pieces
            for name in (columns if before is not None else ())
            if _plain_type(kind := own.get(name, pa.null())) not in (pa.null(), types[name])
        }
        parts = [
            _Matched(
                part,
                found[index],
                self._members[index].constants,
                types,
                typed,
                ((self._first + index) << _LINE_BITS) + (before or 0),
                numbered=before is None,
            )
            for index, before, part, _ in pieces
        ]
        return Rows(chained(part for part in parts if part.size), {**types, ROW: pa.int64()})

    def _resolve(
        self, member: _Member, columns: Sequence[str], optional: Collection[str]
    ) -> dict[str, Leaf]:
        found = {}
        for name in columns:
            if own := member.names.find(name):
                found[name] = member.leaves[own]
            elif name not in member.constants and name not in optional:
                raise CalibError(
                    f"{member.name} has no column {quoted(name)}. Files are read as parts of one "
                    "table, so each needs the columns in use."
                )
        return found

    def _other_pieces(self, found: list[dict[str, Leaf]]) -> Iterator["_Piece"]:
        for index, (member, own) in enumerate(zip(self._members, found, strict=True)):
            types = {name: leaf.type for name, leaf in own.items()}
            types |= {name: pa.string() for name in member.constants if name not in own}
            if isinstance(member.reader, ParquetFile):
                yield from ((index, at, part, types) for at, part in member.reader.parts())
            elif isinstance(member.reader, Frame):
                for at, held in member.reader.parts(unique(leaf.root for leaf in own.values())):
                    # A sample gave the frame's types; the whole of a column may differ.
                    whole = {
                        n: held.batches[0].schema.field(f.root).type
                        for n, f in own.items()
                        if not f.path
                    }
                    yield index, at, held, types | whole

    def _parse_csv(self, found: list[dict[str, Leaf]], roles: Roles) -> Iterator["_Piece"]:
        """Parsing is slow, so it is done once and the result stored."""

        def blocks() -> Iterator[tuple[int, CsvFile, Block, str | None]]:
            size = 0
            for index, member in enumerate(self._members):
                if isinstance(member.reader, CsvFile):
                    for block in member.reader.blocks():
                        size += len(block.data)
                        folder = self._workspace.folder if size > MEMORY_BYTES else None
                        yield index, member.reader, block, folder

        def parse(task: tuple[int, CsvFile, Block, str | None]) -> _Piece:
            index, reader, block, folder = task
            own = {name: leaf.root for name, leaf in found[index].items()}
            renamed = Roles(*({own[name] for name in role if name in own} for role in roles))
            batch = reader.parse(block, unique(own.values()) or reader.schema.names[:1], renamed)
            types = dict.fromkeys(self._members[index].constants, pa.string())
            types |= {name: batch.schema.field(root).type for name, root in own.items()}
            return index, None, store([batch], folder), types

        return self._workspace.map(parse, blocks(), "Reading CSV")


_Piece = tuple[int, int | None, Part, dict[str, pa.DataType]]
"""A file's index, the rows before the part (None if it has its own `ROW`), the part, its types."""


@dataclass(frozen=True, repr=False, eq=False)
class _Matched:
    """A part of one file under the names and types of the whole table."""

    part: Part
    leaves: dict[str, Leaf]
    constants: dict[str, str | None]
    types: dict[str, pa.DataType]
    typed: dict[str, pa.DataType]
    """Another type that some file has for a column. Text is spelt as that type would be."""
    first_row: int
    numbered: bool

    @property
    def size(self) -> int:
        return self.part.size

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        roots = unique(self.leaves[name].root for name in columns if name in self.leaves)
        done = 0
        for batch in self.part.read([*roots, ROW] if self.numbered else roots, batch_rows):
            cells = [self._column(batch, name, done) for name in columns]
            done += len(batch)
            yield pa.RecordBatch.from_arrays(cells, names=list(columns))

    def _column(self, batch: pa.RecordBatch, name: str, done: int) -> pa.Array:
        if name == ROW:
            if self.numbered:
                return pa.array(batch.column(ROW).to_numpy() + self.first_row)
            return pa.array(
                np.arange(self.first_row + done + 1, self.first_row + done + 1 + len(batch))
            )
        kind = self.types[name]
        if name in self.leaves:
            leaf = self.leaves[name]
            cells = extract(batch.column(leaf.root), leaf.path)
        elif self.constants.get(name) is None:
            return pa.nulls(len(batch), kind)
        else:
            cells = pa.DictionaryArray.from_arrays(
                np.zeros(len(batch), np.int32), [self.constants[name]]
            )
        if name in self.typed and is_text(kind):
            labels, codes = categories(cells)
            return spelt_as(labels, self.typed[name]).take(codes)
        if cells.type == kind or cells.type == _CODED_TEXT:
            return cells
        if pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type):
            labels = cells.dictionary.cast(pa.string())
            return pa.DictionaryArray.from_arrays(
                cells.indices.cast(pa.int32()), labels, safe=False
            )
        if is_text(kind) and not is_text(cells.type):
            return as_text(cells)
        return plain(cells).cast(kind, safe=False)


def _paths(data: Any) -> list[str] | None:
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if isinstance(data, list | tuple) and all(isinstance(path, str | os.PathLike) for path in data):
        if not data:
            raise CalibError("The list of files is empty.")
        return [os.fspath(path) for path in data]
    return None


def _open(location: Location, options: InputOptions, known: Known) -> CsvFile | ParquetFile:
    with location.reading(), location.open() as file:
        magic = file.read(4)
    if magic == b"PAR1" or location.name.lower().endswith(".parquet"):
        return ParquetFile(location)
    return CsvFile(location, options, known)


def _repeats(names: list[str]) -> list[str]:
    return [name for name, count in Counter(map(flat_name, names)).items() if count > 1]


def _places(files: list[str]) -> Iterator[dict[str, str | None]]:
    """Each file's and folder's short name, or its path where short names would collide."""
    stems = [_EXTENSION.sub("", os.path.basename(name)) for name in files]
    folders = [os.path.dirname(name) for name in files]
    short = {folder: os.path.basename(os.path.abspath(folder)) for folder in folders}
    distinct_stems, distinct_folders = (
        len(set(stems)) == len(files),
        len(set(short.values())) == len(short),
    )
    for name, stem, folder in zip(files, stems, folders, strict=True):
        hub = _HUB_FILE.fullmatch(stem)
        yield {
            FILE: stem if distinct_stems else name,
            FOLDER: short[folder] if distinct_folders else folder,
            HUB_MODEL: hub[1] if hub else None,
        }


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if is_text(kind):
        return pa.string()
    return pa.float32() if kind == pa.float16() else kind


def _common_type(name: str, found: set[pa.DataType]) -> pa.DataType:
    kinds = {_plain_type(kind) for kind in found} - {pa.null()} or {pa.string()}
    if len(kinds) == 1:
        return kinds.pop()
    if all(is_number(kind) or kind == pa.bool_() for kind in kinds):
        return (
            pa.float64()
            if any(map(pa.types.is_floating, kinds)) or any(map(pa.types.is_decimal, kinds))
            else pa.int64()
        )
    if all(map(is_date, kinds)):
        return pa.timestamp("us")
    if not any(map(pa.types.is_nested, kinds)):
        return pa.string()
    try:
        schemas = [pa.schema([(name, kind)]) for kind in sorted(kinds, key=str)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        raise CalibError(
            f"Column {quoted(name)} is nested differently from file to file. Save them alike."
        ) from None
