"""Step 5: read the columns in use, filter them, collect long rows, join, and derive columns."""

import re
from typing import Literal, NamedTuple

from calib_cli.binding import dependence
from calib_cli.binding.column_selection import TRUTH_PREFIX, Selected
from calib_cli.binding.derived import HORIZON, Sources, add_derived, with_valid_time
from calib_cli.binding.file_origins import with_file_origins
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.inspection import RowInspector, count_distinct
from calib_cli.binding.producers import NIXTLA
from calib_cli.binding.request import Request
from calib_cli.binding.time_columns import (
    FILE_ORIGIN,
    VALID_TIME,
    TimeColumns,
    find_time_columns,
)
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.nested import is_list, items
from calib_cli.io.cells.numbers import number_in
from calib_cli.io.formats.base import Roles
from calib_cli.io.names import Names, is_row_index, member_column
from calib_cli.io.reshaping.join import Joined, join
from calib_cli.io.reshaping.pivot import Pivot, varying_columns
from calib_cli.io.reshaping.where import Clause, keep_matching
from calib_cli.io.rows import Rows, unique
from calib_cli.io.source import FILE, PLACES
from calib_cli.options import CompareOptions, InputOptions, MonitorOptions, TestOptions, as_flags

Others = Literal["unread", "as text", "as numbers"]
"""What becomes of the columns that no option names. CSV cells can be read either way."""

_SAMPLE_ROWS = 200_000
_DATED_FILE = re.compile(r"\d{4}-?\d\d-?\d\d[^/\\]*$")


class Needed(NamedTuple):
    """The columns to read."""

    named: list[str]
    """The columns that have a role."""
    from_truth: dict[str, str]
    """The truth's name for each column that the join adds."""
    derived: dict[str, Sources]
    """The columns to compute once the rows are reshaped, such as @horizon."""
    times: TimeColumns
    ids: list[str]
    roles: Roles
    others: Others


class Reshaped(NamedTuple):
    rows: Rows
    """One row for each forecast, with its outcome."""
    pivot: Pivot | None
    joined: Joined | None
    truth_clauses: list[Clause]
    """The clauses of --where that chose rows of the truth before the join."""
    step: str | None
    """The step of @horizon, if that was asked for."""


def needed_columns(inputs: Inputs, request: Request, selected: Selected, others: Others) -> Needed:
    names, scored = inputs.source.names, [*selected.forecasts, *selected.outcomes]
    derived = request.derived(inputs.names)
    times, ids = _times_and_ids(inputs, request, selected, HORIZON in derived)
    keys = (ours for ours, _ in selected.on if not request.by_position)
    labels = [name for name in (*request.labels, *keys) if name not in derived]
    sources = [name for own in derived.values() for name in own.columns]
    measures = [name for name in request.measures if name in inputs.names]
    measures += [name for own in derived.values() if own.numeric for name in own.columns]
    filtered = [clause.column for clause in request.clauses if clause.column not in derived]
    timed = [*times.names, *sources]
    wanted = (*filtered, *labels, *measures, *selected.identity, *timed)
    from_truth = {name: name for name in wanted if name in inputs.names and name not in names}
    for name in selected.outcomes if inputs.truth else ():
        from_truth[name] = name if name in inputs.names else name.removeprefix(TRUTH_PREFIX)
    as_typed = [
        each.name for each in selected.selections(selected.kind.label_options) if each.single
    ]
    as_typed = [] if request.frequencies.trials or inputs.options.threshold else as_typed
    ordered = (clause.column for clause in request.clauses if clause.operator[0] in "<>")
    numbers = {*scored, *measures, *ordered} - {*as_typed, selected.long}
    coded = {*labels, *as_typed, *(set(filtered) - numbers), *filter(None, [selected.long])}
    named = unique([*scored, *labels, *measures, *timed, *ids, *selected.identity])
    if request.by_position:
        named = unique([*named, *filtered, *_models_to_join(inputs, request)])
    return Needed(
        named=named,
        from_truth=from_truth,
        derived=derived,
        times=times,
        ids=ids,
        roles=Roles(numbers, coded, as_typed),
        others=others,
    )


def _models_to_join(inputs: Inputs, request: Request) -> list[str]:
    """Several files are several models to `compare`, and where --where chooses among them."""
    chosen = any(clause.column == FILE for clause in request.clauses)
    apart = request.by_position and (chosen or isinstance(inputs.options, CompareOptions))
    return request.models or ([FILE] if apart and len(inputs.source.files) > 1 else [])


def _times_and_ids(
    inputs: Inputs, request: Request, selected: Selected, horizon: bool
) -> tuple[TimeColumns, list[str]]:
    """The columns that may show how rows depend on each other, or give the `horizon`."""
    options, source, tests = inputs.options, inputs.source, isinstance(inputs.options, TestOptions)
    claimed = {*selected.forecasts, *selected.outcomes, *selected.ignored}
    free = [n for n in source.names if n not in claimed and not source.types[n].num_fields]
    named = (inputs.names.find(text or "") for text in (options.date, options.origin))
    # A column of members shows what `time` and `step` mean.
    member = member_column(source.names) if selected.long else None
    names = Names(unique(filter(None, [*free, *named, member])), source.place)
    undated = VALID_TIME in (options.date, *(ours for ours, _ in selected.on))
    times = find_time_columns(names, options) if tests or horizon or undated else TimeColumns()
    if undated and not (times.origin and times.horizon):
        raise CalibError(f"{VALID_TIME} needs an origin and a horizon. Name one as --origin COL.")
    times = times._replace(date=VALID_TIME) if undated else times
    if times.names == [times.date] and _has_a_file_for_each_run(inputs, selected, horizon):
        times = times._replace(origin=FILE_ORIGIN)
    ids = dependence.id_columns(names.without(request.models)) if request.cluster is None else []
    if selected.long and selected.identity:
        # Only what identifies a forecast is sure to have one value in all of its rows.
        ids = [name for name in ids if name in selected.identity]
        if len(times.names) == 1 and times.names[0] not in (*selected.identity, *times.named):
            times = TimeColumns()
    return times, ids


def _has_a_file_for_each_run(inputs: Inputs, selected: Selected, horizon: bool) -> bool:
    """Nixtla's `forecast` writes the steps of one run, without its cutoff and without outcomes."""
    producer, files = selected.layout.producer, inputs.source.files
    if not producer or producer.name != NIXTLA or (selected.outcomes and not inputs.truth):
        return False
    # A monitor gets a series of files one at a time, unless it reads a log again under --wait.
    options = inputs.options
    several = len(files) > 1 or (isinstance(options, MonitorOptions) and not options.wait)
    return horizon or several or any(map(_DATED_FILE.search, files))


def read_rows(
    inputs: Inputs, request: Request, selected: Selected, needed: Needed, workspace: Workspace
) -> Reshaped:
    source, date_order = inputs.source, inputs.options.date_order
    is_long = selected.long is not None and not is_list(source.types[selected.long])
    ours = [clause for clause in request.clauses if clause.column in {*source.names, *PLACES}]
    columns = unique([*needed.named, *(clause.column for clause in ours)])
    # Rows that are joined by position must all stay until then.
    early = [each for each in ours if not request.by_position or each.column == selected.long]
    last = [clause for clause in request.clauses if clause.column in needed.derived]
    late = [clause for clause in request.clauses if clause not in (*early, *last)]
    by_file = needed.times.origin == FILE_ORIGIN
    columns = [
        name for name in columns if name not in (*needed.from_truth, FILE_ORIGIN, VALID_TIME)
    ]
    columns = unique([*columns, *([FILE] if by_file and source.files else [])])
    everything = needed.others != "unread" or (is_long and not selected.identity)
    unnamed = set(source.stored).difference(columns) if everything else set()
    optional = [name for name in source.stored if name in unnamed]
    roles = needed.roles._replace(guessed=unnamed if needed.others == "as numbers" else ())
    rows = source.read([*columns, *optional], roles, [*optional, *needed.times.names, *needed.ids])
    if not rows.size:
        raise CalibError(f"{source.place} has no rows, so there is nothing to check.")
    if by_file:
        rows = with_file_origins(rows, needed.times, date_order, workspace)
    if needed.times.date == VALID_TIME:
        rows = with_valid_time(rows, needed.times, inputs.options)
    rows, pivot, joined = keep_matching(rows, early, date_order), None, None
    # The join goes last, when the rows are fewest, unless each long row has an outcome of its own.
    joins_first = any(key == selected.long for key, _ in selected.on)
    if is_long and not joins_first:
        rows, pivot = _pivot(rows, inputs, request, selected, needed, workspace)
    chosen: list[Clause] = []
    if inputs.truth:
        joined, chosen = _join(rows, inputs, request, selected, needed, workspace)
        if inputs.options.unmatched is not None:
            # A forecast whose row of the truth was left out has been given an outcome, and stays.
            late = [clause for clause in late if clause not in chosen]
        rows = keep_matching(joined.rows, late, date_order)
    if is_long and joins_first:
        rows, pivot = _pivot(rows, inputs, request, selected, needed, workspace)
    inspector = RowInspector(rows, workspace)
    rows, step = add_derived(rows, needed.derived, needed.times, inspector, inputs.options)
    return Reshaped(keep_matching(rows, last, date_order), pivot, joined, chosen, step)


def reads_a_log(options: InputOptions) -> bool:
    """Whether a monitor cuts its input into periods, which wait for their outcomes."""
    return isinstance(options, MonitorOptions) and bool(
        options.date or options.every or options.wait is not None
    )


def _join(
    rows: Rows,
    inputs: Inputs,
    request: Request,
    selected: Selected,
    needed: Needed,
    workspace: Workspace,
) -> tuple[Joined, list[Clause]]:
    added, options = needed.from_truth, inputs.options
    keys = [key for _, key in selected.on if not request.by_position]
    numbers, labels, *_ = ({added[n] for n in role if n in added} for role in needed.roles)
    columns, roles = unique([*keys, *added.values()]), Roles(numbers, {*labels, *keys})
    truth = inputs.observations.read(columns, roles)
    # A clause that asks for missing cells waits, as forecasts without a match would meet it too.
    chosen = [
        clause
        for clause in request.clauses
        if keys
        and clause.column in added
        and not (clause.operator == "=" and "" in clause.alternatives)
    ]
    # Choosing first matters where the truth has several versions, or lists only some forecasts.
    if chosen and options.unmatched is None:
        chosen = chosen if count_distinct(truth, keys) < truth.size else []
    truth = keep_matching(truth, chosen, options.date_order)
    unmatched = None
    if options.unmatched is not None:
        observed = selected.selections(["observed"])
        if not observed or not all(each.single for each in observed):
            raise CalibError("--unmatched needs an outcome in one column, as --observed names it.")
        unmatched = {each.name: options.unmatched for each in observed}
    on, models, date_order = selected.on, _models_to_join(inputs, request), options.date_order
    summed = []
    if options.sum_truth:
        summed = [
            name for name in (*(unmatched or ()), request.frequencies.trials) if name in added
        ]
        # A column that has only chosen the truth's rows may differ among those that are summed.
        waiting = [clause.column for clause in request.clauses if clause not in chosen]
        added = {name: own for name, own in added.items() if name in (*needed.named, *waiting)}
    waits, date = reads_a_log(options), needed.times.date
    joined = join(
        rows, truth, on, added, models, date_order, workspace, unmatched, summed, waits, date
    )
    if summed and joined.shared:
        raise CalibError(
            "Several forecasts share a key, so --sum-truth would count its rows more than once. "
            "Add the --on column that tells them apart, such as the year."
        )
    return joined, chosen


def _pivot(
    rows: Rows,
    inputs: Inputs,
    request: Request,
    selected: Selected,
    needed: Needed,
    workspace: Workspace,
) -> tuple[Rows, Pivot]:
    label, inspector = selected.long or "", RowInspector(rows, workspace)
    values = unique(n for each in selected.selections() if each.label_column for n in each.names)
    for binding in selected.bindings.values():
        observed = binding.columns.get("observed")
        is_read = observed and observed.single and observed.name in rows.types
        if observed and is_read and selected.kind.lists_outcome(binding, inspector, label):
            values = unique([*values, observed.name])
    apart = {*selected.forecasts, *selected.outcomes, *selected.ignored, *needed.from_truth}
    plain = (n for n in inputs.source.stored if n in rows.types and not rows.types[n].num_fields)
    identity = selected.identity or [n for n in plain if n not in apart and not is_row_index(n)]
    identity = unique([*identity, *request.models, *({FILE_ORIGIN} & {*rows.types})])
    # The figures tell one series from another by these columns.
    wanted = needed.others != "unread" or inputs.options.plots or inputs.options.html
    carried = unique([*needed.named, *(identity if wanted else ())])
    carried = [name for name in carried if name in rows.types and name not in (label, *values)]
    numeric = selected.kind.numeric_labels
    pivot = Pivot(identity, label, values, carried, not selected.outcomes, numeric_labels=numeric)
    pivoted = pivot.apply(rows, workspace)
    if _in_pieces(RowInspector(pivoted, workspace, request.models), label, selected):
        head = rows.head(unique([*identity, label]), _SAMPLE_ROWS)
        if varying := head and varying_columns(head, identity, label):
            raise CalibError(
                f"The rows of one forecast should differ only in {quoted(label)}, but they also"
                f" differ in {listing(map(quoted, varying))}, which leaves forecasts in pieces."
                " Add this, or name what identifies a forecast with --id COL:",
                [as_flags({"ignore": varying})],
            )
    return pivoted, pivot


def _in_pieces(inspector: RowInspector, label: str, selected: Selected) -> bool:
    """Whether some model has no forecast with all of its levels, or none with two draws."""
    if not selected.kind.fixed_labels:
        batches = inspector.rows.batches([label])
        return all(items(batch.column(0)).lengths.max() == 1 for batch in batches)
    models = inspector.labels_by_model(label).values()
    return any(own.longest < len(set(map(_label_key, own.labels))) for own in models)


def _label_key(label: str) -> str | float:
    value = number_in(label)
    return label if value is None else round(value, 6)
