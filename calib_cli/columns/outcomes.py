"""What happened: a number, an event, or one of several classes."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from calib_cli.columns.matrix import Columns, as_typed, missing
from calib_cli.columns.selection import Binding, Inspector, Selection
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.io.cells.arrow import flags, is_number
from calib_cli.io.cells.nested import as_lists, is_list, items
from calib_cli.io.cells.numbers import EXPONENT_FORM, number_in, numbers, parse_numbers
from calib_cli.io.cells.row_errors import refuse, row_error
from calib_cli.io.cells.text import MISSING, Coded, categories
from calib_cli.io.names import fold_name
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.codes import count_true
from calib_cli.options import as_flags

MISSING_CODES = (-999, -999.9, -9999, -9999.9, -99999)
"""What weather stations and other instruments write for no observation."""

_ABSENT = MISSING - {"none"}
"""`none` is as likely to be an outcome as to mean that there is none."""
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(
    ("false", "f", "no", "n"), "0"
)
_MISSING, _UNKNOWN = -1, -2
_OTHER_COLUMN = "Name the column of outcomes as --observed, or the event as --positive"


class Outcome(Protocol):
    def read(self, batch: pa.RecordBatch) -> tuple[Any, Flags | None]:
        """The outcomes, and which rows have none."""


def canonical(label: str | None) -> str:
    """Labels that differ in letter case or in the spelling of a number are one label."""
    text = fold_name(label or "")
    if re.match(EXPONENT_FORM, text):
        text = str(float(text))
    whole, _, fraction = text.partition(".")
    return whole if whole.lstrip("-").isdigit() and not fraction.strip("0") else text


def truth(label: str | None) -> str:
    """Yes and no, however spelt, as 1 and 0."""
    text = canonical(label)
    return _TRUTHS.get(text, text)


class Numbers:
    def __init__(self, selection: Selection) -> None:
        self.name, self._coded, self._units = selection.name, selection.coded, selection.units

    def read(self, batch: pa.RecordBatch) -> tuple[Floats, Flags | None]:
        values, absent = numbers(batch, self.name), None
        if self._coded and not values.min(initial=0) > max(MISSING_CODES):
            values = np.where(is_missing_code(values), np.nan, values)
        if not np.isfinite(values).all():
            refuse(batch, self.name, np.isinf(values), "cannot be an observation. Leave it blank")
            absent = missing(values)
        return self._units.convert(values) if self._units else values, absent


def is_missing_code(values: Floats) -> Flags:
    """They may have been stored as float32."""
    return np.isin(values.astype(np.float32), np.array(MISSING_CODES, np.float32))


def codes_among(cells: pa.Array) -> set[float]:
    """The `MISSING_CODES` in a column of outcomes."""
    if cells.type.num_fields:
        return set()
    values = parse_numbers(cells).values
    return set(np.unique(values[is_missing_code(values)]).round(1).tolist())


class Binned:
    """A number, as the position of its class (a, b] between the edges."""

    def __init__(self, selection: Selection, edges: str, classes: Sequence[str]) -> None:
        self._numbers = Numbers(selection)
        self._edges = np.array([number_in(edge) for edge in edges.split(",")], np.float64)
        if not (np.isfinite(self._edges).all() and (np.diff(self._edges) > 0).all()):
            raise CalibError(f"--edges must be rising numbers, not {quoted(edges)}.")
        if len(self._edges) != len(classes) - 1:
            raise CalibError(
                f"--edges makes {len(self._edges) + 1} classes, but the forecasts have "
                f"{len(classes)}: {listing(classes)}. Give only the edges between them."
            )

    def read(self, batch: pa.RecordBatch) -> tuple[Integers, Flags | None]:
        values, absent = self._numbers.read(batch)
        if batch.schema.field(self._numbers.name).type == pa.float32():
            values = as_typed(values)
        return np.searchsorted(self._edges, values), absent


class Events:
    def __init__(self, selection: Selection, positive: str | None, inspector: Inspector) -> None:
        self._name = selection.name
        self._positive = None if positive is None else truth(positive)
        if positive is not None:
            seen = inspector.distinct(
                self._name, lambda seen: self._positive in set(map(truth, seen)) or len(seen) > 1000
            )
            others = sorted(label for label in seen if fold_name(label) not in _ABSENT)
            if len(others) > 1 and self._positive not in set(map(truth, seen)):
                raise CalibError(
                    f"--positive {quoted(positive)} never occurs in column {quoted(self._name)}, "
                    f"which holds {listing(others)}."
                )

    def read(self, batch: pa.RecordBatch) -> tuple[Flags, Flags | None]:
        cells = batch.column(self._name)
        if self._positive is None and (is_number(cells.type) or cells.type == pa.bool_()):
            codes = (
                cells.to_numpy(zero_copy_only=False)
                if not cells.null_count
                else numbers(batch, self._name)
            )
            events = codes == 1
            if np.count_nonzero(events) == np.count_nonzero(codes):
                return events, None
            if (events | (codes == 0) | (unknown := np.isnan(codes))).all():
                return events, unknown
        coded = categories(cells)
        codes = coded.spread(
            np.array([self._code(label) for label in coded.labels.to_pylist()], np.int8)
        )
        if (codes == _UNKNOWN).any():
            self._refuse(batch, codes == _UNKNOWN, coded.present().drop_null().to_pylist())
        return codes == 1, codes == _MISSING

    def _code(self, label: str | None) -> int:
        text = truth(label)
        if self._positive is not None:
            return 1 if text == self._positive else _MISSING if text in _ABSENT else 0
        return {"1": 1, "0": 0}.get(text, _MISSING if text in MISSING else _UNKNOWN)

    def _refuse(self, batch: pa.RecordBatch, bad: Flags, seen: list[str]) -> None:
        labels = sorted(label for label in seen if fold_name(label) not in _ABSENT)
        fix = " or ".join(as_flags({"positive": label}) for label in labels)
        verb = "Mend the cell, or say" if {"0", "1"} <= set(map(truth, labels)) else "Say"
        advice = f"{verb} which value is the event: {fix}" if len(labels) <= 4 else _OTHER_COLUMN
        if all(label.isdigit() for label in map(canonical, labels)):
            advice += ". If it counts events, name the number of trials with --trials COL"
        if all(number_in(label) is not None for label in labels):
            advice += ". If it measures an amount, give the event as in --threshold '>0'"
        refuse(batch, self._name, bad, f"is not 0 or 1, true or false, yes or no. {advice}")


class Classes:
    """Outcomes as positions among the forecast's classes."""

    def __init__(
        self,
        selection: Selection,
        classes: Sequence[str],
        binding: Binding,
        inspector: Inspector,
        former: Sequence[str] = (),
    ) -> None:
        """`former` are the classes' labels before --classes named them, such as 0, 1 and 2."""
        self._selection, self._classes = selection, classes
        # The exact spelling wins, so that `a` and `A` can both be classes.
        self._positions = {
            spell(label): position
            for spell in (truth, canonical, str)
            for position, label in enumerate(classes)
        }
        if self._positions.keys().isdisjoint(former):
            self._positions |= {label: position for position, label in enumerate(former)}
        self._one_hot = None
        if not selection.single or is_list(binding.types[selection.name]):
            columns = Columns.of(selection, binding, inspector)
            by_position = columns.listed and not selection.label_column
            keys = (
                range(len(columns))
                if by_position
                else [self._position(name) for name in columns.labels]
            )
            self._one_hot = columns, np.array(keys, np.intp)
            if min(keys, default=0) < 0 or max(keys, default=0) >= len(classes):
                raise CalibError(
                    f"{selection} has the classes {listing(columns.labels)}, but the forecasts "
                    f"have {listing(classes)}."
                )

    def read(self, batch: pa.RecordBatch) -> tuple[Integers, Flags | None]:
        if self._one_hot:
            return self._read_one_hot(batch, *self._one_hot)
        coded = categories(batch.column(self._selection.name))
        by_label = np.array([self._position(label) for label in coded.labels.to_pylist()], np.intp)
        positions = coded.spread(by_label)
        if by_label.min(initial=0) >= 0:
            return positions, None
        problem = (
            f"is none of the forecast's classes ({listing(self._classes)}). Match the labels to "
            "the columns' names, or name the classes in order with --classes. If it marks a row "
            "without a label, give it as --missing"
        )
        refuse(batch, self._selection.name, positions == _UNKNOWN, problem)
        return positions, positions == _MISSING

    def _position(self, label: str | None) -> int:
        for spell in (str, canonical, truth):
            if label is not None and (position := self._positions.get(spell(label))) is not None:
                return position
        return _MISSING if canonical(label) in MISSING else _UNKNOWN

    def _read_one_hot(
        self, batch: pa.RecordBatch, columns: Columns, positions: Integers
    ) -> tuple[Integers, Flags | None]:
        marks, unknown = indicators(columns, batch)
        ones = count_true(marks)
        bad = (ones > 1) | ((ones == 0) & (True if unknown is None else ~unknown))
        if bad.any():
            index = int(bad.argmax())
            message = (
                f"{self._selection} marks {ones[index]} classes. One-hot columns mark exactly one."
                " If a row may have any number of labels, write --prob in place of --probs."
            )
            raise row_error(batch, index, message)
        return positions[marks.argmax(axis=0)] if len(marks) else ones, ones == 0


def indicators(columns: Columns, batch: pa.RecordBatch) -> tuple[Flags, Flags | None]:
    """Columns of 0 and 1, which a CSV file may spell as words; and the rows that lack one."""
    given = [batch.column(name) for name in columns.selection.names]
    if all(cells.type == pa.bool_() and not cells.null_count for cells in given):
        return np.array([flags(cells) for cells in given]), None
    for name in columns.selection.names:
        cells = batch.column(name)
        if columns.listed:
            found = items(cells)
            digits = as_lists(_as_digits(found.values), found.lengths, found.absent)
        else:
            digits = _as_digits(cells)
        if digits is not cells:
            batch = batch.set_column(batch.schema.get_field_index(name), name, digits)
    marks = columns.read(batch)
    marked = marks == 1
    if np.count_nonzero(marked) < np.count_nonzero(marks != 0):
        columns.refuse(batch, marks, (marks != marked) & ~np.isnan(marks), "is not 0 or 1")
    return marked, missing(marks)


def _as_digits(cells: pa.Array) -> pa.Array:
    if is_number(cells.type) or cells.type == pa.bool_():
        return cells
    coded = categories(cells)
    words = pa.array([truth(label) for label in coded.labels.to_pylist()], pa.string())
    return words.take(coded.codes)


class Labels:
    """Outcomes as typed, where the forecast has no fixed list of classes."""

    def __init__(self, selection: Selection) -> None:
        self._name = selection.name

    def read(self, batch: pa.RecordBatch) -> tuple[Coded, Flags | None]:
        coded = categories(batch.column(self._name))
        absent = np.array([canonical(label) in _ABSENT for label in coded.labels.to_pylist()], bool)
        return coded, coded.spread(absent) if absent.any() else None
