"""The file formats, and how each is recognised. A new format is a reader and a line here."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from calib_cli.errors import CalibError
from calib_cli.io.formats.base import Known, Reader
from calib_cli.io.formats.frames import Frame
from calib_cli.io.location import COMPRESSED, Location
from calib_cli.options import InputOptions


class Format(NamedTuple):
    """The patterns are regular expressions. Content decides before the extension does."""

    name: str
    reader: str | None
    """The module in this package and its class, which is imported only once a file needs it.
    None for a format that is only recognised, so that it is refused and not skipped."""
    extensions: str = ""
    magic: bytes = b""
    """How the file starts. For text, that is after any decompression."""
    member: str = ""
    """A name within the file, if the format is a zip archive."""
    marker: str = ""
    """The subfolder that shows a whole folder to be one table."""
    is_text: bool = False
    save_as: str = "Parquet or CSV"


_CSV = Format("CSV", "csv.reader:CsvFile", "[ct]sv", is_text=True)
FORMATS = (
    _CSV,
    Format("Parquet", "parquet:ParquetFile", "parquet|parq|pq", b"PAR1"),
    Format(
        "JSON Lines", "json_lines:JsonLinesFile", "jsonl|ndjson", rb'[\s[]*\{\s*"', is_text=True
    ),
    Format("Arrow", "arrow_ipc:ArrowFile", "arrows?|feather|ipc", b"ARROW1|\xff{4}"),
    Format("npz", "npz:NpzFile", "npz", member=r".*\.npy"),
    # These two have no extension here, as arrays in a folder of tables are no part of them.
    Format("npy", "npz:NpyFile", magic=b"\x93NUMPY"),
    Format("PyTorch", "pytorch:open_tensors", member=".*/data.pkl"),
    Format("xlsx", "workbook:Sheet", "xls[xm]", member="xl/workbook.xml"),
    Format("NetCDF", "netcdf:NetCdfFile", "nc4?", b"CDF[\1\2\5]|\x89HDF"),
    Format("Delta", "delta:DeltaFolder", marker="_delta_log"),
    Format("Hudi", None, marker=".hoodie"),
    Format("Feather 1", None, magic=b"FEA1"),
    Format("a tar archive", None, magic=b"(?s).{257}ustar[\\0 ]"),
    Format("GRIB", None, magic=b"(?s)GRIB.{3}[\1\2]", save_as="NetCDF, as grib_to_netcdf does"),
    Format("ORC", None, "orc"),
    Format("Avro", None, "avro", b"Obj\x01"),
    Format("an old, binary or encrypted workbook", None, "xlsb?|ods", b"\xd0\xcf\x11\xe0"),
    Format("CSV under another compression", None, r"[ct]sv\.(lz4|snappy|deflate|br|7z|rar)"),
)

MARKERS = [format.marker for format in FORMATS if format.marker]
READ = ", ".join(format.name for format in FORMATS if format.reader)
"""The formats that are read, for messages."""

_EXTENSIONS = "|".join(format.extensions for format in FORMATS if format.extensions)
DATA_FILE = re.compile(rf"(?i)\.({_EXTENSIONS})({COMPRESSED})?$")
MAYBE_DATA_FILE = re.compile(rf"(?i)(\.(txt|json|npy|pth?))?({COMPRESSED})?$")
"""Endings that tables have, but so do notes, settings and weights."""
PART = re.compile(r"part[-.]\d")
"""How Spark, Hadoop and Dask name the files of one table."""


def open_reader(location: Location, options: InputOptions, known: Known) -> Reader:
    format = _format_of(location)
    if not (format.is_text or location.marker or location.members() or location.head()):
        raise CalibError(f"{location.name} is empty. Check that it was written whole.")
    if format.reader is None:
        raise CalibError(
            f"{location.name} is {format.name}, which calib does not read. Save it as "
            f"{format.save_as}, or name the other files by a glob."
        )
    return _reader_class(format.reader)(location, options, known)


def table_reader(data: Any, options: InputOptions) -> Reader:
    """For what is already in memory."""
    if type(data).__module__.startswith("xarray."):
        from calib_cli.io.formats.netcdf import LabelledArrays

        return LabelledArrays(data, options)
    return Frame(data)


@cache
def _reader_class(name: str) -> Callable[[Location, InputOptions, Known], Reader]:
    module, _, own = name.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), own)  # type: ignore[no-any-return]


def is_empty_part(location: Location) -> bool:
    """Spark writes a text file of no bytes for a partition that has no rows."""
    is_part = PART.match(os.path.basename(location.name))
    return bool(is_part and _format_of(location).is_text and not location.head())


def stem(name: str) -> str:
    """A file's name without the extensions of its format and compression."""
    return (DATA_FILE if DATA_FILE.search(name) else MAYBE_DATA_FILE).sub("", name, count=1)


def _format_of(location: Location) -> Format:
    if location.marker:
        return next(format for format in FORMATS if format.marker == location.marker)
    for member in location.members():
        for format in FORMATS:
            if format.member and re.fullmatch(format.member, member.filename):
                return format
    head = location.head()
    for format in FORMATS:
        if format.magic and re.match(format.magic, head.removeprefix(b"\xef\xbb\xbf")):
            if not format.is_text and location.is_compressed():
                raise CalibError(f"{location.name} is {format.name}, compressed. Unpack it first.")
            return format
    for format in FORMATS:
        ending = rf"(?i)\.({format.extensions})({COMPRESSED})?$"
        if format.extensions and re.search(ending, location.name):
            return format
    return _CSV
