"""A weather ensemble with a row for each member, as xarray's `to_dataframe` writes it.

The variables have names of their own, such as t2m, so the rows must show which columns they are.
"""

from collections.abc import Mapping
from typing import Any

from calib_cli.binding.inspection import FileInspector
from calib_cli.binding.producers import Producer
from calib_cli.columns.selection import TableHeader
from calib_cli.io.names import fold_name, is_row_index, member_column

XARRAY = Producer("xarray", "", {})


def ensemble_options(header: TableHeader, inspector: FileInspector) -> list[Mapping[str, Any]]:
    """The options for each variable that the members forecast. The other variables are ignored."""
    names, given, truth = header.names, header.given, inspector.inputs.truth
    member = member_column(names)
    if not member or "id" in given or fold_name(given.get("long", member)) != fold_name(member):
        return []
    # The members may be lists, as those of a NetCDF file are.
    listed, stored = header.is_nested(member), inspector.inputs.source.stored
    alike = [name for name in stored if name in names and header.is_nested(name) == listed]
    typed = names.find(given["samples"]) if "samples" in given else None
    if member not in alike or ("samples" in given and typed not in alike):
        return []
    others = [name for name in alike if name != member and not is_row_index(name)]
    variables = others if listed else inspector.varying_by(member, others)
    wanted = [name for name in variables if name == typed]
    if not typed:
        observed = fold_name(given.get("observed", ""))
        wanted = [name for name in variables if fold_name(name) == observed]
        wanted = wanted or [name for name in variables if truth and truth.names.find(name)]
        wanted = wanted or variables
    return [
        {"long": member, "samples": own, "ignore": tuple(n for n in variables if n != own)}
        for own in wanted
    ]
