"""How the outcomes' numbers are read: in which unit, and whether -999 means that there is none."""

import re
from collections.abc import Iterator

import numpy as np

from calib_cli.binding.column_selection import Selected
from calib_cli.binding.ensemble_rows import XARRAY
from calib_cli.columns.matrix import either
from calib_cli.columns.outcomes import MISSING_CODES, is_missing_code
from calib_cli.columns.thresholds import parse_thresholds
from calib_cli.columns.units import UnitConversion
from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.numbers import parse_numbers
from calib_cli.io.rows import Rows, unique
from calib_cli.kinds.base import Kind
from calib_cli.maths.arrays import Floats
from calib_cli.options import InputOptions

_OUTCOMES_TO_JUDGE = 1000
_PAIRS_TO_JUDGE = 20_000
_WEATHER_VARIABLE = re.compile(
    r"(?i)(^|[_.-])(t2m|2t|d2m|tas|sst|tp|msl|mslp|total_precipitation|2m_temperature)([_.-]|$)"
)
_KELVINS = (180, 340)
_USUAL_UNITS = {
    # What weather models write, the range of its mean, and what stations write.
    "K": (_KELVINS, ("C", "F")),
    "m": ((0, 0.03), ("mm", "in")),
    "Pa": ((50_000, 110_000), ("hPa",)),
}
_MOST_BIAS_IN_KELVINS = 10
_MOST_BIAS_AS_A_FACTOR = 4


def with_missing_codes(selected: Selected, options: InputOptions, rows: Rows) -> Selected:
    """Read -999 and its like as missing, where hardly another outcome is even a tenth as low."""
    if options.missing or not (selected.kind.numeric or options.threshold or options.edges):
        return selected
    names = unique(each.name for each in selected.selections(["observed"]) if each.single)
    coded = {name for name in names if _stays_clear_of_codes(rows, name)}
    return selected.with_outcomes(lambda each: each._replace(coded=each.names[0] in coded))


def _stays_clear_of_codes(rows: Rows, name: str) -> bool:
    if rows.types[name].num_fields:
        return False
    for batch in rows.batches([name], _OUTCOMES_TO_JUDGE):
        values = parse_numbers(batch.column(0)).values
        if len(values := values[~np.isnan(values) & ~is_missing_code(values)]):
            return bool(np.mean(values < max(MISSING_CODES) / 10) < 0.01)
    return True


def may_differ_in_units(selected: Selected, options: InputOptions) -> bool:
    """Whether to look at the values. A wrong unit shows by itself, except behind a threshold."""
    wanted = _is_weather(selected) or options.threshold
    return bool(wanted and selected.kind.numeric and selected.outcomes and not options.units)


def likely_units(kind: Kind[object], selected: Selected, rows: Rows) -> UnitConversion | None:
    """The one usual pair of units under which the first forecasts and outcomes agree in size."""
    forecast, outcome = _means(kind, selected, rows)
    found = [
        units
        for ours, ((low, high), usual) in _USUAL_UNITS.items()
        if low < forecast < high
        for units in (UnitConversion(ours, theirs) for theirs in usual)
        if _agree(ours, forecast, float(units.convert(outcome)))
    ]
    return found[0] if len(found) == 1 else None


def with_units(
    selected: Selected, options: InputOptions, likely: UnitConversion | None
) -> tuple[Selected, list[str]]:
    """With the outcomes converted, and the notice that says so.

    Only weather is converted unasked. Elsewhere, an error of just that size may be the fault.
    """
    units = UnitConversion.parse(options.units) if options.units else likely
    if not (units and selected.outcomes):
        return selected, []
    ours, theirs = map(quoted, units)
    both = f"The forecasts' unit seems to be {ours}, and the outcomes' {theirs}."
    if likely and not _is_weather(selected):
        return selected, [f"{both} If so, add --units {units}."]
    if not selected.kind.numeric:
        raise CalibError(f"--units has no use with {selected.kind.name} forecasts. Remove it.")
    _check_thresholds(options, units)
    notice = f"The outcomes are converted to {ours}, which is the unit of the scores"
    notice += f"; thresholds are in {theirs}." if options.threshold else "."
    return (
        selected.with_outcomes(lambda each: each._replace(units=units)),
        [f"{both} {notice} --units same turns that off." if likely else notice],
    )


def _check_thresholds(options: InputOptions, units: UnitConversion) -> None:
    """A threshold in kelvins would be an event that always or never happens, and so passes."""
    for threshold in parse_thresholds(options.threshold):
        if units.forecast == "K" != units.outcome and (threshold.number or 0) > _KELVINS[0]:
            raise CalibError(
                f"--threshold '{threshold}' seems to be in K. Give it in the outcomes' unit,"
                f" {units.outcome}."
            )


def _is_weather(selected: Selected) -> bool:
    named = any(map(_WEATHER_VARIABLE.search, selected.forecasts))
    return named or selected.layout.producer is XARRAY


def _agree(unit: str, forecast: float, outcome: float) -> bool:
    if unit == "K":
        return abs(forecast - outcome) < _MOST_BIAS_IN_KELVINS
    return forecast / _MOST_BIAS_AS_A_FACTOR < outcome < forecast * _MOST_BIAS_AS_A_FACTOR


def _means(kind: Kind[object], selected: Selected, rows: Rows) -> Floats:
    """Of the forecasts' centres and of the outcomes, over the first rows that have both."""
    sums, count = np.zeros(2), 0
    for pairs in _pairs(kind, rows.with_places([*selected.forecasts, *selected.outcomes]), rows):
        sums, count = sums + pairs.sum(axis=1), count + pairs.shape[1]
        if count >= _PAIRS_TO_JUDGE:
            break
    return sums / count


def _pairs(kind: Kind[object], columns: list[str], rows: Rows) -> Iterator[Floats]:
    for batch in rows.batches(columns, min(rows.batch_rows(columns), _PAIRS_TO_JUDGE)):
        assert kind.outcome
        (forecast, no_forecast), (outcome, no_outcome) = kind.read(batch), kind.outcome.read(batch)
        if (absent := either(no_forecast, no_outcome)) is not None:
            if absent.all():
                continue
            batch = batch.filter(~absent)
            forecast, outcome = kind.read(batch)[0], kind.outcome.read(batch)[0]
        pairs = np.array([kind.feature("@prediction", forecast), outcome])
        yield pairs[:, np.isfinite(pairs).all(axis=0)]
