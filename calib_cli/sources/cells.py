"""Arrow cells of any type as numbers, text or categories."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.errors import CalibError, RowError, quoted
from calib_cli.maths.arrays import Array, Flags, Floats, Integers

ROW = "__calib_row__"
"""A hidden column: where each row came from. `ROW + name` says so for a joined column."""

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none", "<na>", "\\n"])
"""What stands for a missing number or date, in any letter case. Text is never missing this way."""

EXPONENT_FORM = r"^-?[0-9](\.[0-9]+)?[eE]\+[0-9][0-9]$"
"""As NumPy, R and spreadsheets write numbers. A code such as 1E5 has no sign."""

_NUMBER = r"(?i)^[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


_TEXT_TYPES = frozenset(kind.id for kind in (pa.string(), pa.large_string(), pa.string_view()))
_FLOAT, _FLAG = pa.float64(), pa.bool_()
_BLANK = pa.scalar("")
_FEW_WHOLE_NUMBERS = 256


class Parsed(NamedTuple):
    values: Floats
    """NaN where the cell is missing or bad."""
    bad: Flags | None = None


class Coded(NamedTuple):
    """Cells as positions in a short array of labels, which need not all occur.

    A missing cell has a null label.
    """

    labels: pa.Array
    codes: Integers

    def spread(self, by_label: Array) -> Array:
        return by_label.take(self.codes)

    def present(self) -> pa.Array:
        """The labels that some row has."""
        return self.labels.filter(np.bincount(self.codes, minlength=len(self.labels)) > 0)


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_TYPES


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind))


def is_date(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def plain(cells: pa.Array) -> pa.Array:
    """Without dictionary encoding."""
    return cells.dictionary.take(cells.indices) if pa.types.is_dictionary(cells.type) else cells


def flags(cells: pa.Array) -> Flags:
    """Arrow booleans for NumPy, a null being false."""
    filled = cells.fill_null(False) if cells.null_count else cells
    # Arrow's own conversion takes a bit at a time.
    packed = np.frombuffer(filled.buffers()[1] or b"", np.uint8)[filled.offset // 8 :]
    skipped = filled.offset % 8
    return np.unpackbits(packed, count=skipped + len(filled), bitorder="little")[skipped:].view(
        bool
    )


def encode(cells: pa.Array) -> Coded:
    if pa.types.is_signed_integer(cells.type) and len(cells) and not cells.null_count:
        # Small numbers are their own codes.
        values = cells.to_numpy()
        if values.min() >= 0 and (most := int(values.max())) < _FEW_WHOLE_NUMBERS:
            return Coded(pa.array(np.arange(most + 1, dtype=values.dtype)), values)
    if not pa.types.is_dictionary(cells.type):
        if pa.types.is_nested(cells.type):
            raise CalibError("A column of lists or structs cannot serve as a label or key.")
        cells = (cells.cast(pa.string()) if cells.type == pa.null() else cells).dictionary_encode()
    labels, codes = cells.dictionary, cells.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(labels))
        labels = pa.concat_arrays([labels, pa.nulls(1, labels.type)])
    return Coded(labels, codes.to_numpy())


def categories(cells: pa.Array) -> Coded:
    """Cells as text labels, which may repeat."""
    labels, codes = encode(cells)
    return Coded(as_text(labels), codes)


def distinct_text(cells: pa.Array) -> pa.Array:
    return categories(cells).present().unique()


def as_text(cells: pa.Array) -> pa.Array:
    """Cells as they would be typed. Blank text and NaN are null."""
    cells = plain(cells)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    text = _cast_to_text(cells)
    if pa.types.is_timestamp(cells.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)(Z?)$", "")
    blank = pc.equal(text, _BLANK)
    return pc.if_else(blank, None, text) if blank.true_count else text


def _cast_to_text(cells: pa.Array) -> pa.Array:
    if cells.type.id in _TEXT_TYPES:
        return cells if cells.type == pa.string() else cells.cast(pa.string())
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        # Raw bytes, such as a UUID.
        shown = (cell.hex() if isinstance(cell, bytes) else cell for cell in cells.to_pylist())
        return pa.array([None if cell is None else str(cell) for cell in shown], pa.string())
    if cells.type == pa.float64() and pc.match_substring(text, "e+").true_count:
        # An id that was stored as a float has its digits, not an exponent.
        whole = pc.and_(pc.equal(cells, pc.trunc(cells)), pc.less(pc.abs(cells), 2.0**53))
        return pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), text)
    return text


def folded(text: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with every spelling of a missing value null."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(text.cast(pa.string())))
    return pc.if_else(pc.is_in(lowered, pa.array(MISSING, pa.string())), None, lowered)


def parse_numbers(cells: pa.Array) -> Parsed:
    kind = cells.type
    if kind == _FLOAT:
        return Parsed(cells.to_numpy(zero_copy_only=False))
    if pa.types.is_dictionary(kind):
        coded = encode(cells)
        values, bad = parse_numbers(coded.labels)
        return Parsed(coded.spread(values), None if bad is None else coded.spread(bad))
    if not (is_text(kind) or is_number(kind) or kind in (_FLAG, pa.null())):
        return Parsed(np.full(len(cells), np.nan), flags(cells.is_valid()))
    try:
        wide = cells.cast(_FLOAT, safe=False)
    except pa.ArrowInvalid:
        return _parse_spellings(cells)
    return Parsed(wide.to_numpy(zero_copy_only=False))


def _parse_spellings(cells: pa.Array) -> Parsed:
    """Numbers as people write them: padded, as percentages, with NA or a typographic minus."""
    text = pc.replace_substring(folded(cells), "−", "-")
    digits = pc.utf8_rtrim(text, "% \u00a0\u202f")
    good = pc.match_substring_regex(digits, _NUMBER)
    percent = pc.ends_with(text, "%")
    if percent.true_count:
        # Moving the exponent makes 57% the same float as 0.57, which dividing does not.
        moved = pc.replace_substring_regex(digits, r"^([-+\d.]+)$", r"\1e-2")
        good = pc.and_(good, pc.or_(pc.invert(percent), pc.not_equal(moved, digits)))
        digits = pc.if_else(percent, moved, digits)
    values = pc.if_else(good, pc.utf8_ltrim(digits, "+"), None).cast(pa.float64())
    bad = flags(pc.invert(good))
    return Parsed(values.to_numpy(zero_copy_only=False), bad if bad.any() else None)


def whole_numbers(text: pa.Array) -> pa.Array:
    """Whole numbers that were saved as floats, 1.0 or 1.0e+05, as their digits."""
    exponent = pc.match_substring_regex(text, EXPONENT_FORM)
    if exponent.true_count:
        text = pc.if_else(exponent, as_text(pa.array(parse_numbers(text).values)), text)
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0*$", r"\1")


def spelt_as(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Text as `as_text` gives it for a column of this type: True as true, 0.50 as 0.5."""
    if kind == pa.bool_():
        return pc.utf8_lower(text)
    if not is_number(kind):
        return text
    # Plain digits stay: they may be a code, or too many for a float.
    others = flags(pc.invert(pc.match_substring_regex(text, r"^-?\d+$")))
    if not others.any():
        return text
    values, bad = parse_numbers(text)
    return pc.if_else(others if bad is None else others & ~bad, as_text(pa.array(values)), text)


def number_in(text: str) -> float | None:
    """The number that an option or a column's name spells, if any."""
    digits = text.strip().removesuffix("%").strip()
    if not re.match(_NUMBER, digits, re.ASCII):
        return None
    value = float(parse_numbers(pa.array([text])).values[0])
    return None if np.isnan(value) else value


def numbers(batch: pa.RecordBatch, name: str) -> Floats:
    """A column as floats, NaN where missing. The array may be read-only."""
    values, bad = parse_numbers(batch.column(name))
    refuse(batch, name, bad, "is not a number. Mend the cell, or leave it blank if it is missing")
    return values


def refuse(batch: pa.RecordBatch, name: str, bad: Flags | None, problem: str) -> None:
    """Stop at the first flagged row, showing its cell."""
    if bad is not None and bad.any():
        first = int(bad.argmax())
        cell = batch.column(name)[first].as_py()
        shown = quoted("" if cell is None else cell)
        raise row_error(batch, first, f"{shown} in column {quoted(name)} {problem}.", name)


def row_error(batch: pa.RecordBatch, index: int, message: str, name: str = "") -> RowError:
    origin = ROW + name if batch.schema.get_field_index(ROW + name) >= 0 else ROW
    return RowError(message, batch.column(origin)[index].as_py())
