"""A named family with its parameters, each a column or a number."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, listing, quoted, suggestion
from calib_cli.kinds.columns import either, missing
from calib_cli.kinds.picks import Header, Picks
from calib_cli.maths.arrays import Flags, Floats
from calib_cli.sources.cells import number_in, numbers, refuse
from calib_cli.sources.names import fold

if TYPE_CHECKING:
    from calib_cli.maths.families import Family

_ALIASES = {"gaussian": "normal", "t": "student_t", "nbinom": "negative_binomial"}
_USUAL = {
    "loc": ("mu", "mean"),
    "scale": ("sigma", "std", "sd", "stddev"),
    "mean": ("mu", "lambda", "rate", "loc"),
}
_NORMAL_SPREADS = {"scale": _USUAL["scale"], "variance": ("variance", "var")}


def family_named(text: str) -> "Family":
    # Loaded late: the formulas need scipy.special at once, and other kinds only at the end.
    from calib_cli.maths.families import FAMILIES

    name = fold(text).replace("-", "_")
    if family := FAMILIES.get(_ALIASES.get(name, name)):
        return family
    raise CalibError(f"There is no family {quoted(text)}. {suggestion(text, FAMILIES, 'families')}")


def guess_parameters(header: Header) -> Iterator[dict[str, Any]]:
    """With --family, columns named as its parameters; without, the usual names of a normal."""
    names = header.names
    if "family" not in header.given:
        prefixes = [
            p for name in names for m in _USUAL["loc"] if (p := _prefix(name, m)) is not None
        ]
        for spelling, spreads in _NORMAL_SPREADS.items():
            for centre, spread in ((c, s) for c in _USUAL["loc"] for s in spreads):
                found = [
                    p
                    for p in dict.fromkeys(prefixes)
                    if names.find(p + centre) and names.find(p + spread)
                ]
                if len(found) > 1 and len({prefix[-1:] for prefix in found}) == 1:
                    found = ["{model}" + found[0][-1]]
                for prefix in found:
                    yield {
                        "family": "normal",
                        "param": (f"loc={prefix}{centre}", f"{spelling}={prefix}{spread}"),
                    }
        return
    family = family_named(header.given["family"])
    found = []
    for parameter in family.parameters:
        spellings = [
            parameter,
            *(name for name, same in family.alternatives.items() if same == parameter),
        ]
        columns = (
            (s, names.first([s, *(_USUAL.get(s, ()) if s == parameter else ())])) for s in spellings
        )
        found += [f"{spelling}={column}" for spelling, column in columns if column][:1]
    if len(found) == len(family.parameters):
        yield {"param": tuple(found)}


def _prefix(name: str, ending: str) -> str | None:
    """Only prefixes that say "prediction" or stand for a model: not those of feature_mean."""
    stem = name.strip()[: -len(ending)]
    return stem if fold(name).endswith(ending) and (not stem or stem[-1] in "_-. ") else None


class Parameters:
    def __init__(self, picks: Picks) -> None:
        if "family" not in picks.options:
            raise CalibError("--param needs --family, such as --family normal.")
        self.family = family = family_named(picks.options["family"])
        self.given: dict[str, str | float] = {}
        for text in picks.options.get("param", ()):
            name, _, value = (part.strip() for part in text.partition("="))
            pick, constant = picks.columns.get(f"param {name}"), number_in(value)
            self.given[name] = pick.name if pick else np.nan if constant is None else constant
        named = sorted(family.alternatives.get(name, name) for name in self.given)
        if named != sorted(family.parameters) or len(self.given) < len(
            picks.options.get("param", ())
        ):
            others = "".join(
                f" ({name} may stand for {same})" for name, same in family.alternatives.items()
            )
            wanted = " ".join(f"--param {name}=COL" for name in family.parameters)
            raise CalibError(
                f"--family {family.name} takes {wanted}{others}, not:"
                f" {listing(self.given) or 'none'}."
            )
        for name, value in self.given.items():
            if isinstance(value, float):
                bad, rule = family.invalid(name, np.array([value]))
                if bad[0] or np.isnan(value):
                    raise CalibError(f"--param {name} must be a column, or {rule}.")

    def read(self, batch: pa.RecordBatch) -> tuple[Mapping[str, Floats], Flags | None]:
        values, absent = {}, []
        for name, given in self.given.items():
            if isinstance(given, float):
                values[name] = np.broadcast_to(given, len(batch))
                continue
            values[name] = numbers(batch, given)
            bad, rule = self.family.invalid(name, values[name])
            refuse(batch, given, bad, f"cannot be the {name}, which must be {rule}")
            absent.append(missing(values[name]))
        return self.family.canonical(values), either(*absent)
