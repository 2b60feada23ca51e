"""NumPy arrays, and archives with an array for each column. Nothing is ever unpickled."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from tokenize import TokenError

import numpy as np

from calib_cli.errors import CalibError, Limit, listing, quoted
from calib_cli.io.formats.base import Known, Reader, Roles, Unparsed, streamed
from calib_cli.io.formats.frames import to_table
from calib_cli.io.location import Location
from calib_cli.maths.arrays import Array
from calib_cli.options import InputOptions

_CLASS_ARRAYS = ("classes", "classes_", "class_names")


class NpzFile(Reader):
    """An array of two or three dimensions is a list column, and a single value fills a column."""

    def __init__(
        self, location: Location, *_: object, arrays: Mapping[str, Array] | None = None
    ) -> None:
        """`arrays` are the file's, if it has another format."""
        location.check_unpacked_size()
        self._load = partial(_load, location) if arrays is None else arrays.__getitem__
        stored = (member.filename.removesuffix(".npy") for member in location.members())
        names = list(stored if arrays is None else arrays)
        shapes, heads = {}, {}
        for name in names:
            array = self._load(name)
            shapes[name], heads[name] = array.shape, np.atleast_1d(array)[:0].copy()
        self._rows = max((shape[0] for shape in shapes.values() if shape), default=0)
        self._rows = next((shape[0] for shape in shapes.values() if len(shape) > 1), self._rows)
        # Such arrays name the classes or levels of another one.
        widths = {(size,) for shape in shapes.values() for size in shape[1:]} - {(self._rows,)}
        self._axes = [name for name in names if shapes[name] in widths]
        columns = [name for name in names if name not in self._axes]
        self._classes = next((name for name in self._axes if name in _CLASS_ARRAYS), "")
        if not columns or any(shapes[name][:1] not in ((), (self._rows,)) for name in columns):
            sizes = listing(f"{name} {shapes[name]}" for name in columns) or "none"
            raise CalibError(
                f"{location.name} needs arrays with one value for each row, but has: {sizes}."
            )
        with location.reading():
            self.schema = to_table({name: heads[name] for name in columns}).schema

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[Unparsed]:
        arrays = {name: self._load(name) for name in columns}
        whole = {n: a if a.ndim else np.full(self._rows, a) for n, a in arrays.items()}
        return streamed(to_table(whole).to_batches())

    def left_out(self) -> list[str]:
        unused = (name for name in self._axes if name != self._classes)
        return [f"the array {quoted(name)} (not one value for each row)" for name in unused]

    def class_names(self) -> list[str]:
        names = self._load(self._classes).tolist() if self._classes else []
        return list(map(str, names))


class NpyFile(Reader):
    """One array, as a table of one column. With two or three dimensions, that is a list column."""

    def __init__(
        self, location: Location, options: InputOptions, known: Known, array: Array | None = None
    ) -> None:
        """`array` is the file's, if it has another format."""
        Limit.UNPACKED_BYTES.check(location.size, location.name, "Save it as Parquet.")
        self._location, self._array = location, array
        head = self._load()[:1000]
        by_content = _class_scores_name(head) if options.probs in ("probs", "logits") else None
        self._name = by_content or _column_name(location.name, known)
        with location.reading():
            self.schema = to_table({self._name: head[:0].copy()}).schema

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[Unparsed]:
        return streamed(to_table({self._name: self._load()}).to_batches())

    def _load(self) -> Array:
        return np.atleast_1d(_load(self._location) if self._array is None else self._array)


def _column_name(path: str, known: Known) -> str:
    """The words of a file's name that are a known column: logits, for test_logits.npy.

    Other words are dropped, so that a map fitted on val_logits.npy finds its column in that file.
    """
    stem = PurePath(path).stem
    words = list(re.finditer(r"[^\W\d_]+|\d+", stem))
    runs = [stem[a.start() : b.end()] for b in reversed(words) for a in words]
    # The y of y_score.npy does not make that an outcome, nor is model_a.npy a column of models.
    runs = [run for run in runs if (len(run) > 1 or run == stem) and run.lower() != "model"]
    return next(filter(known, runs), "values")


def _class_scores_name(head: Array) -> str | None:
    """None for a matrix that might hold percentages, votes, or a probability for each label."""
    if head.ndim != 2 or head.dtype.kind != "f":
        return None
    if (head < 0).any():
        return "logits"
    return None if (abs(head.sum(axis=1) - 1) > 0.01).any() else "probs"


def _load(location: Location, member: str | None = None) -> Array:
    """The array of a file, or one `member` of an archive."""
    which = "the array" if member is None else f"the array {quoted(member)}"
    fix = (
        f"Save {which} again as numbers or text, as with .astype(str): "
        "Python objects are never unpickled."
    )
    errors = ValueError, RuntimeError, MemoryError, TokenError
    with location.reading(fix, *errors), location.open() as file:
        loaded = np.load(file, allow_pickle=False)
        return as_column(np.asarray(loaded if member is None else loaded[member]))


def as_column(array: Array) -> Array:
    if array.dtype.kind not in "biufSUMm" or 0 in array.shape[1:]:
        raise ValueError(f"it has an array of {array.dtype} and shape {array.shape}")
    array = array.astype(str if array.dtype.kind == "S" else array.dtype.newbyteorder("="))
    # Neural networks give their one output as a column vector.
    return array[:, 0] if array.shape[1:] == (1,) else array
