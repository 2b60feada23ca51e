"""The one error that users see, and the limits that raise it."""

import re
import shlex
from collections.abc import Iterable, Sequence
from enum import Enum


class CalibError(ValueError):
    """The work cannot be done as asked. The message names the cause and the fix."""

    def __init__(self, message: str, choices: Iterable[str] = ()) -> None:
        super().__init__(message, tuple(choices))
        self.message: str = self.args[0]
        self.choices: tuple[str, ...] = self.args[1]
        """Flags to add to the run, one line for each way forward."""

    def __str__(self) -> str:
        return "\n  ".join([self.message, *map(_as_keywords, self.choices)])


def _as_keywords(flags: str) -> str:
    """Flags as a Python caller passes them: `--on a --on b` is `on=['a', 'b']`."""
    values: dict[str, list[str]] = {}
    name = ""
    for word in shlex.split(flags):
        if re.fullmatch("--[a-z-]+", word):
            values.setdefault(name := word[2:].replace("-", "_"), [])
        else:
            values.setdefault(name, []).append(word)
    return ", ".join(f"{k}={(v[0] if len(v) == 1 else v or True)!r}" for k, v in values.items())


class RowError(CalibError):
    """A fault in one row. Whoever knows the files turns the row's number into a place."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.args = (message, row)
        self.row = row


class SeveralSheetsError(CalibError):
    """A workbook in which `option` must choose a sheet."""

    def __init__(self, file: str, sheets: Sequence[str], option: str = "--sheet") -> None:
        choices = (f"{option} {shlex.quote(sheet)}" for sheet in sheets)
        super().__init__(f"{file} has several sheets. Say which:", choices)
        self.args = (file, sheets, option)
        self.file, self.sheets = file, sheets


class Limit(Enum):
    """What is refused at once, rather than tried until memory runs out."""

    COLUMNS = (50_000, "columns")
    LINE_BYTES = (16 << 20, "bytes in one row")
    UNPACKED_BYTES = (1 << 32, "bytes unpacked in memory")
    PACKING = (1_000, "times its packed size")
    NESTING = (8, "levels of nesting")
    ROWS = (10**15, "rows")
    CELLS = (10**9, "cells in one NetCDF variable")
    GROUPS = (1_000_000, "groups")
    MODELS = (10_000, "models")
    CLASSES = (10_000, "classes")
    DRAWS = (100_000, "values in one forecast")
    LEVELS = (1_000, "levels")
    HORIZONS = (100, "horizons")
    BINS = (1_000, "bins")
    SEARCHED = (5_000, "columns to search")
    THREADS = (256, "threads")

    def __init__(self, most: int, unit: str) -> None:
        self.most, self.unit = most, unit

    def check(self, count: int, subject: str, fix: str = "") -> None:
        if count > self.most:
            message = f"{subject} is past the limit of {self.most:,} {self.unit}. {fix}"
            raise CalibError(message.strip())


def quoted(text: object, most: int = 60) -> str:
    """Users' text for a message, cut short if it is long."""
    whole = str(text)
    return f"'{whole}'" if len(whole) <= most else f"'{whole[:most]}…'"


def listing(items: Iterable[object], most: int = 12) -> str:
    names = [str(item)[:60] for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(word: str, known: Iterable[str], noun: str) -> str:
    """The nearest spelling of `word`, or else what there is to choose from."""
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=0.65)
    if near:
        return f"Did you mean {quoted(by_folded[near[0]])}?"
    return f"The {noun} are: {listing(by_folded.values(), 30)}."
