"""A report's records as CSV that is safe to open in a spreadsheet."""

import csv
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from calib_cli.text import printable

_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]+$))")


def write_csv(records: Callable[[], Iterable[dict[str, Any]]], file: TextIO) -> None:
    # Models may differ in their metrics, so one pass finds the columns and another writes.
    columns = list({name: None for record in records() for name in record})
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(record.get(name)) for name in columns] for record in records())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        text = printable(value)
        return "'" + text if _FORMULA.match(text) else text
    return None if isinstance(value, float) and math.isnan(value) else value
