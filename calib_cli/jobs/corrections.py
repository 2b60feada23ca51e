"""What `recalibrate` and `apply` share: each model's correction, and the columns it writes."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from calib_cli.binding.plan import Model
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.kinds.base import Kind
from calib_cli.kinds.corrections.base import Correction


def method_of(kind: Kind[Any], asked: str | None, level: str | None) -> str:
    if not kind.corrections:
        raise CalibError(f"These {kind.name} forecasts cannot be corrected: {kind.uncorrectable}.")
    if asked and asked not in kind.corrections:
        raise CalibError(
            f"These {kind.name} forecasts have no --method {quoted(asked)}. They have: "
            f"{listing(kind.corrections)}."
        )
    return asked or kind.default_correction(level)


def written_columns(corrections: Mapping[Model, Correction]) -> dict[str, pa.DataType]:
    owners: dict[str, str | None] = {}
    columns = {}
    for model, correction in corrections.items():
        for name, kind in correction.columns.items():
            if owners.setdefault(name, model.side) != model.side:
                raise CalibError(
                    f"The models {owners[name]} and {model.side} share the column {quoted(name)}, "
                    "which cannot hold both their corrections. Give each a column of its own."
                )
            columns[name] = kind
    return columns
