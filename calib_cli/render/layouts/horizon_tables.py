"""The tables of survival forecasts that are checked at several horizons."""

from collections.abc import Iterator

import numpy as np

from calib_cli.claims.claim import BY_HORIZON
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.inference.verdict import unadjusted_p
from calib_cli.maths.binomial import TAIL
from calib_cli.render.document import Block, Column, Table, note
from calib_cli.render.layouts.audit_tables import listed
from calib_cli.render.layouts.common import estimate_at, span, table_places
from calib_cli.render.layouts.metric_tables import metrics_table, with_interval
from calib_cli.report.audit import ModelAudit
from calib_cli.report.slices import Slices
from calib_cli.text import number, percent

MOST_SIDE_BY_SIDE = 3
_RESULTS = {Status.FAIL: "FAIL", Status.PASS: "pass", Status.INCONCLUSIVE: "inconclusive"}


def by_horizon(model: ModelAudit, most_rows: int) -> Iterator[Block]:
    """Each horizon's risks and result over all rows, and in each slice if there is room."""
    if len(horizons := model.horizons) < 2:
        return
    slices = [(own, at) for own in model.tables for at in listed(own, most_rows).tolist()]
    fits = len(horizons) * (1 + len(slices)) <= most_rows
    slices = [(model.all_slices[0], 0), *slices * fits]
    cells = [(name, claim, *own) for name, claim in horizons.items() for own in slices][:most_rows]
    places = table_places(table.promised[index] for table, index in slices)
    rows, statuses = [], []
    for name, claim, table, index in cells:
        assert table.measured
        value, low, high = estimate_at(table.metrics[f"event_rate@{name}"], index)
        promised, status = table.measured.rates.promised[claim, index], _status(table, claim, index)
        ratio = table.metrics[f"observed_over_expected@{name}"].value[index]
        rates = percent(promised, places), percent(value, places), span(low, high, places)
        result = _RESULTS.get(status, "not tested")
        rows.append([name, table.condition(index), *rates, number(ratio), result])
        statuses.append(STATUS_WORDS[status])
    numbers = Column("promised"), Column("event_rate"), Column("95% CI", spare=2)
    columns = Column("horizon", False), Column("", False), *numbers, Column("O/E", spare=1)
    yield Table([*columns, Column("", False)], rows, statuses)
    if len(slices) > 1:
        yield note("Here a result is for one horizon. In the other tables, it is for all of them.")


def _status(table: Slices, claim: int, index: int) -> Status:
    """The result of all of a horizon's rows, unless one of its bands fails or looks wrong."""
    checks, measured = table.checks, table.measured
    if not (checks and measured) or claim not in checks.positions:
        return Status.NONE
    own = np.isin(checks.positions, measured.find(BY_HORIZON, measured.claims[claim].tag[1]))
    if (checks.status[own, index] == Status.FAIL).any():
        return Status.FAIL
    if table.looks_wrong[index] and (unadjusted_p(checks, index)[own] < 2 * TAIL).any():
        return Status.INCONCLUSIVE
    return Status(checks.status[list(checks.positions).index(claim), index])


def main_metrics(model: ModelAudit) -> Iterator[Block]:
    """The main metrics over all rows, with a column for each of a few horizons."""
    overall, horizons = model.all_slices[0], [*model.horizons]
    if not 1 < len(horizons) <= MOST_SIDE_BY_SIDE:
        yield metrics_table(overall, model.main_metrics)
        return
    stems = [name.partition("@")[0] for name in model.main_metrics if "@" in name]
    rows = [
        [stem, *(with_interval(overall.metrics[f"{stem}@{at}"], 0) for at in horizons)]
        for stem in stems
    ]
    columns = (Column(f"at {at} (95% CI)", spare=place) for place, at in enumerate(horizons))
    yield Table([Column("metric", False), *columns], rows)
    yield metrics_table(overall, [name for name in model.main_metrics if "@" not in name])


def at_each_horizon(model: ModelAudit, names: list[str]) -> list[list[str]]:
    """These metrics of the headline's horizon, as they are named at each of a few horizons."""
    if not 1 < len(model.horizons) <= MOST_SIDE_BY_SIDE:
        return [names]
    stems = [name.partition("@")[0] for name in names if "@" in name]
    return [[f"{stem}@{at}" for stem in stems] for at in model.horizons]
