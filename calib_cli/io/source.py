"""Any number of files, or a frame, as one table whose columns are matched by name."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from calib_cli.errors import CalibError, Limit, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.arrow import is_extension, is_text, logical_type
from calib_cli.io.cells.nested import Leaf, leaves
from calib_cli.io.cells.row_errors import ROW
from calib_cli.io.formats.base import FilePart, Known, Reader, Roles, Unparsed
from calib_cli.io.formats.registry import open_reader, stem, table_reader
from calib_cli.io.location import Location
from calib_cli.io.missing import WithMissing
from calib_cli.io.names import Names, flat_name
from calib_cli.io.parsing import parse_files
from calib_cli.io.paths import locate
from calib_cli.io.respelling import across_files, respelt
from calib_cli.io.rows import Part, Rows, chained, unique
from calib_cli.io.schema_matching import MatchedPart, common_type, plain_type
from calib_cli.io.small_files import gather
from calib_cli.options import InputOptions

FILE, FOLDER, HUB_MODEL = "@file", "@folder", "@hub"
PLACES = (FILE, FOLDER, HUB_MODEL)
"""Columns that every file has, made from its path."""

_LINE_BITS = 40
_MOST_NOTICED = 3
_HUB_FILE = re.compile(r"\d{4}-\d\d-\d\d-(.+)")


class _Use(NamedTuple):
    """The roles of a column that bear on its values."""

    is_number: bool
    is_verbatim: bool
    is_converted: bool


class _Read(NamedTuple):
    uses: dict[str, _Use]
    rows: Rows


class _File:
    """One file, with the names by which its columns are found."""

    leaves: dict[str, Leaf]
    names: Names

    def __init__(
        self,
        reader: Reader,
        name: str,
        from_path: dict[str, str | None],
        before: "_File | None" = None,
    ) -> None:
        """Most files have the columns of the one `before`, and so share what was made of those."""
        self.reader, self.name = reader, name
        if before and reader.schema.equals(before.reader.schema, check_metadata=True):
            self.leaves, self.names = before.leaves, before.names
            # Under glibc, each Parquet schema that is kept pins the memory of its file's footer.
            reader.schema = before.reader.schema
        else:
            Limit.COLUMNS.check(len(reader.schema), name)
            found = [
                leaf for field in reader.schema for leaf in leaves(field.name, logical_type(field))
            ]
            self.leaves = dict(found)
            self.names = Names((name for name, _ in found), name)
        self.constants = {key: text for key, text in from_path.items() if key not in self.names}

    def find(self, columns: Sequence[str], optional: Collection[str]) -> dict[str, Leaf]:
        """Where the file stores each of the columns that it has."""
        found = {}
        for name in columns:
            if own := self.names.find(name):
                found[name] = self.leaves[own]
            elif name not in self.constants and name not in optional:
                raise CalibError(
                    f"{self.name} has no column {quoted(name)}. Files are read as parts of one "
                    "table, so each needs the columns in use. If one file holds the outcomes, give "
                    "it as --truth, and name only the others as the forecasts."
                )
        return found

    def parts(self, found: dict[str, Leaf], roles: Roles) -> Iterator[FilePart | Unparsed]:
        own = Roles(*({found[name].root for name in role if name in found} for role in roles))
        # Without any column, the rows could not be counted.
        roots = unique(leaf.root for leaf in found.values()) or self.reader.schema.names[:1]
        return self.reader.parts(roots, own)

    def types(self, found: dict[str, Leaf], part: FilePart) -> dict[str, pa.DataType]:
        return dict.fromkeys(self.constants, pa.string()) | {
            name: leaf.type
            if leaf.path or is_extension(leaf.type)
            else part.types.get(leaf.root, leaf.type)
            for name, leaf in found.items()
        }


class Source:
    def __init__(
        self, data: Any, options: InputOptions, known: Known, workspace: Workspace, first: int = 0
    ) -> None:
        """`first` numbers the files after those of another source."""
        self._workspace, self._first, self._missing = workspace, first, options.missing
        self._date_order = options.date_order
        locations = locate(data, workspace)
        self.files = [location.name for location in locations]
        self._members = [] if locations else [_File(table_reader(data, options), "The table", {})]
        for at in locations:
            reader, before = open_reader(at, options, known), self._members[-1:]
            self._members.append(_File(reader, at.name, self._partitions(at), *before))
        self.place = self._members[0].name
        self._list_columns()
        for member, places in zip(self._members, _places(self.files), strict=False):
            member.constants |= places

    def _list_columns(self) -> None:
        self.types: dict[str, pa.DataType] = {}
        self._last: _Read | None = None
        self.stored: list[str] = []
        """The columns as the files have them, without the fields of nested ones."""
        self.names = self._match_columns()

    @property
    def readers(self) -> list[Reader]:
        return [member.reader for member in self._members]

    def read_with(self, readers: Sequence[Reader]) -> None:
        """Take each file's columns and rows from its reader here."""
        pairs = zip(readers, self._members, strict=True)
        self._members = [_File(reader, own.name, own.constants) for reader, own in pairs]
        self._list_columns()

    def __len__(self) -> int:
        return len(self._members)

    @property
    def schemas(self) -> list[pa.Schema]:
        return [member.reader.schema for member in self._members]

    @property
    def is_hub(self) -> bool:
        """Whether every file is named <date>-<model>, as in a forecast hub."""
        return all(member.constants.get(HUB_MODEL) for member in self._members)

    def class_names(self) -> list[str]:
        """The names that the files give to the classes in a list column, if any do."""
        named = [(m.name, names) for m in self._members if (names := m.reader.class_names())]
        for name, names in named[1:]:
            if names != named[0][1]:
                raise CalibError(
                    f"{named[0][0]} and {name} differ in their classes, or in the order of them."
                    " Save both with the same."
                )
        return named[0][1] if named else []

    def split_members(self) -> str | None:
        """The column of members, if files differ in theirs and so may each hold a part of them."""
        listed = {member.reader.listed_members() for member in self._members}
        return next(filter(None, listed)).column if len(listed) > 1 else None

    def notices(self, used: Collection[str] = ()) -> list[str]:
        """What users should know of the files and their `used` columns, such as totals left out."""
        found = (f"{m.name}, {what}" for m in self._members for what in m.reader.left_out())
        shown = list(islice(found, _MOST_NOTICED))
        more = sum(1 for _ in found)
        rest = f"; and {more:,} more" if more else ""
        notices = [f"Not read as data: {'; '.join(shown)}{rest}."] if shown else []
        changes = (pair for member in self._members for pair in member.reader.changes().items())
        notices += unique(text for name, text in changes if name in used)
        return notices + [
            f"{quoted(name)} is read as numbers, though it seems to hold a spreadsheet's serial "
            "dates. Format the column as dates, and save the file again."
            for name in unique(name for m in self._members for name in m.reader.serial_dates())
        ]

    def _partitions(self, location: Location) -> dict[str, str | None]:
        return {k: None if v in self._missing else v for k, v in location.partitions.items()}

    def _match_columns(self) -> Names:
        listed: list[str] = []
        names = Names(listed, self.place)
        for member in self._members:
            own = dict(member.leaves)
            own |= {
                name: Leaf(name, (), pa.string()) for name in member.constants if name not in PLACES
            }
            new = [name for name in own if name not in names and not names.find(name)]
            if new:
                self.types |= {name: plain_type(own[name].type) for name in new}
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
        return f"{member.name}, {member.reader.place(line)}"

    def read(self, columns: Sequence[str], roles: Roles, optional: Collection[str] = ()) -> Rows:
        """These columns and `ROW`. A file may lack only the `optional` ones.

        Nothing is parsed again if the last read had these columns, for the same uses.
        """
        found = [member.find(columns, optional) for member in self._members]
        uses = _uses(columns, roles)
        if self._last and _serves(self._last.uses, uses):
            rows = self._last.rows
            return Rows(rows.parts, {name: rows.types[name] for name in [*columns, ROW]})
        self._last = _Read(uses, self._read(columns, roles, found))
        return self._last.rows

    def _read(self, columns: Sequence[str], roles: Roles, found: list[dict[str, Leaf]]) -> Rows:
        parts = self._parts(found, roles)
        own_types = [
            member.types(leaves, part)
            for member, leaves, own in zip(self._members, found, parts, strict=True)
            for part in own
        ]
        kinds = {name: {own[name] for own in own_types if name in own} for name in columns}
        types = {name: common_type(name, kinds[name]) for name in columns}
        files: list[list[Part]] = [
            [self._matched(index, found[index], types, part) for part in own if part.rows.size]
            for index, own in enumerate(parts)
            if own
        ]
        types = types | {ROW: pa.int64()}
        if len(files) < 2:
            return Rows(chained(part for own in files for part in own), types)
        text = {
            name: set(map(plain_type, kinds[name]))
            for name in columns
            if is_text(types[name]) and name not in PLACES
        }
        gathered, samples = gather(files, types, list(text), self._workspace)
        changes = across_files(files, text, samples, self._date_order, self._workspace)
        return Rows(respelt(chained(gathered), changes), types)

    def _parts(self, found: list[dict[str, Leaf]], roles: Roles) -> list[list[FilePart]]:
        pairs = zip(self._members, found, strict=True)
        files = [(member.reader, partial(member.parts, own, roles)) for member, own in pairs]
        return parse_files(files, self._workspace)

    def _matched(
        self, index: int, leaves: dict[str, Leaf], types: dict[str, pa.DataType], part: FilePart
    ) -> MatchedPart:
        return MatchedPart(
            part=WithMissing(part.rows, self._missing) if self._missing else part.rows,
            leaves=leaves,
            constants=self._members[index].constants,
            types=types,
            first_row=((self._first + index) << _LINE_BITS) + part.rows_before,
            numbered=ROW in part.types,
        )


def _uses(columns: Sequence[str], roles: Roles) -> dict[str, _Use]:
    numbers, labels, verbatim, guessed = map(set, roles)
    converted = (numbers | guessed) - labels
    return {name: _Use(name in numbers, name in verbatim, name in converted) for name in columns}


def _serves(earlier: dict[str, _Use], wanted: dict[str, _Use]) -> bool:
    """Both must have the same columns of numbers, since those choose a file's decimal mark."""
    others = (use for name, use in earlier.items() if name not in wanted)
    return wanted.items() <= earlier.items() and not any(use.is_number for use in others)


def _repeats(names: list[str]) -> list[str]:
    return [name for name, count in Counter(map(flat_name, names)).items() if count > 1]


def _places(files: list[str]) -> Iterator[dict[str, str | None]]:
    """Each file's and folder's short name, or its path where short names would collide."""
    stems = [stem(os.path.basename(name)) for name in files]
    folders = [os.path.dirname(name) for name in files]
    short = {folder: os.path.basename(os.path.abspath(folder)) for folder in folders}
    distinct_stems = len(set(stems)) == len(files)
    distinct_folders = len(set(short.values())) == len(short)
    for name, own_stem, folder in zip(files, stems, folders, strict=True):
        hub = _HUB_FILE.fullmatch(own_stem)
        yield {
            FILE: own_stem if distinct_stems else name,
            FOLDER: short[folder] if distinct_folders else folder,
            HUB_MODEL: hub[1] if hub else None,
        }
