"""Prediction sets: the true class is in the set at least as often as the level says."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.errors import CalibError, Limit, listing, quoted
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Claim, Claims, Mean, Role, Shape, Shares, States
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.base import Kind, Used, Whole
from calib_cli.kinds.columns import Columns, either, holds_lists, missing
from calib_cli.kinds.coverage import Promise
from calib_cli.kinds.faults import DIFFERS, INSIDE, Evidence, Fault
from calib_cli.kinds.multiclass import class_names
from calib_cli.kinds.outcomes import Classes, Labels, indicators, truth
from calib_cli.kinds.picks import Contents, Header, Picks
from calib_cli.kinds.readouts import curve_of, gaps
from calib_cli.kinds.set_cells import Spelling
from calib_cli.maths.arrays import Array, Flags, Floats, Integers
from calib_cli.maths.codes import count_true, picked
from calib_cli.report.audit import Display
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.report.text import level_text
from calib_cli.sources.cells import as_text, categories, encode, flags, whole_numbers
from calib_cli.sources.labels import in_natural_order
from calib_cli.sources.nested import Items, is_list, items

_SIZE, _CLASS = "size", "class"
_EMPTY = Claims("empty", [Claim("", role=Role.SHOWN, metric="empty_share")])
_TOO_SMALL = Fault("sets too small", "Recalibrate the threshold on rows like these.")
_TOO_LARGE = Fault("sets too large", "A tighter threshold would keep the promise.")
_CELLS_SEARCHED = 10_000


class Sets(NamedTuple):
    size: Integers
    members: "Flags | _Listed"
    """Either a row of flags for each class, or each set's labels."""
    level: Floats | None


class _Listed(NamedTuple):
    sets: pa.Array
    """Lists of text."""
    codes: Integers
    """Each row's set."""


class Set(Kind[Sets]):
    name = "set"
    forecast_options = ("set", "p_values")
    other_options = ("level", "classes")
    label_options = ("observed", "set")
    features = ("@size",)
    sided = "under"
    tests_by_outcome = True
    uncorrectable = (
        "a set does not show how near the other classes came. Recalibrate the class probabilities,"
        " with --probs and --level"
    )
    display = Display("coverage", {"size": "mean_size"}, "mean_size")

    def __init__(self, picks: Picks, contents: Contents) -> None:
        self._option = picks.one_of("set", "p_values")
        self._pick = pick = picks.columns[self._option]
        self._promise = Promise(None, picks, contents)
        self.obstacle = self._promise.obstacle
        if self.obstacle and self._option == "p_values":
            raise CalibError(
                "--p-values needs the level at which to form sets, such as --level 0.9."
            )
        self.score = "" if self.obstacle else "set_score"
        self._columns = None
        observed = picks.columns.get("observed")
        kind = picks.types[pick.names[0]]
        by_class = self._option == "p_values" or not pick.single or pick.label_column
        if by_class or (
            holds_lists(pick, picks, contents) and _are_masks(contents.head(pick.name))
        ):
            self._columns = Columns.of(pick, picks, contents)
            self._classes = class_names(self._columns.labels, picks)
            self.needs_survey = not self._promise.is_fixed
            self.outcome = observed and Classes(observed, self._classes, picks, contents)
            return
        picks.refuse("set", "classes")
        self._classes = []
        if observed:
            self.outcome = Labels(observed)
            seen = contents.distinct(observed.name, lambda seen: len(seen) > Limit.CLASSES.most)
            Limit.CLASSES.check(len(seen), str(observed))
            self._classes = in_natural_order(set(_plain(pa.array(seen, pa.string())).to_pylist()))
        cells = contents.distinct(pick.name, lambda seen: len(seen) > _CELLS_SEARCHED)
        self._spelling = None if is_list(kind) else Spelling.of(cells, self._classes)
        self._require_overlap(pa.array(cells, pa.string()))

    def _require_overlap(self, cells: pa.Array) -> None:
        """Sets that name the classes in another way would seem never to cover."""
        listed = self._spelling.split(cells).flatten() if self._spelling else cells
        labels = set(_plain(listed).to_pylist()) - {""}
        if len(labels) > 1 and len(self._classes) > 1 and labels.isdisjoint(self._classes):
            raise CalibError(
                f"{self._pick} holds {listing(map(quoted, sorted(labels)), 5)}, but the outcomes "
                f"are {listing(map(quoted, self._classes), 5)}. Spell the classes alike in both."
            )

    @classmethod
    def guess(cls, header: Header) -> Iterator[dict[str, Any]]:
        usual = ("prediction_set", "pred_set", "conformal_set", "label_set")
        yield from ({"set": name} for name in filter(None, map(header.names.find, usual)))

    @classmethod
    def guess_by_outcomes(cls, header: Header, outcomes: Sequence[str]) -> Iterator[dict[str, Any]]:
        columns = header.named_after(outcomes)
        asked = "level" in header.given or "kind" in header.given
        if columns and (asked or header.types[columns[0]] == pa.bool_()):
            yield {"set": ",".join(columns)}

    def read(self, batch: pa.RecordBatch) -> tuple[Sets, Flags | None]:
        level, no_level = self._promise.read(batch)
        if self._columns is None:
            listed, absent = self._read_lists(batch.column(self._pick.name))
            return Sets(_distinct_counts(items(listed.sets))[listed.codes], listed, level), either(
                absent, no_level
            )
        if self._option == "set":
            members, absent = indicators(self._columns, batch)
        else:
            values = self._columns.probabilities(batch)
            members = values > np.round(1 - (self._promise.level if level is None else level), 12)
            absent = missing(values)
        return Sets(count_true(members), members, level), either(absent, no_level)

    def _read_lists(self, cells: pa.Array) -> tuple[_Listed, Flags | None]:
        if not self._spelling:
            return _Listed(cells, np.arange(len(cells))), flags(cells.is_null())
        text, codes = categories(cells)
        return _Listed(self._spelling.split(text), codes), None

    def _hits(self, rows: Used[Sets]) -> tuple[Flags, Integers]:
        """Whether each set holds the truth, and the truth's place among the classes."""
        members = rows.forecast.members
        if not isinstance(members, _Listed):
            return picked(members, rows.outcome), rows.outcome
        classes = pa.array(self._classes, pa.string())
        truths = rows.outcome.spread(_places(rows.outcome.labels, classes))
        found = items(members.sets)
        coded = categories(found.values)
        # Each pair of set and class as one number.
        held = found.owners * (len(classes) + 1) + coded.spread(_places(coded.labels, classes))
        asked = members.codes.astype(np.int64) * (len(classes) + 1) + truths
        return flags(pc.is_in(pa.array(asked), pa.array(held))), truths

    def survey(self, rows: Used[Sets]) -> Iterable[Surveyed]:
        yield Surveyed(_SIZE, np.array([rows.forecast.size.max()], float))
        yield from self._promise.survey(
            rows.forecast.level, lambda: self._hits(rows)[0], rows.weight
        )

    def prepare(self, survey: Survey, curve_bins: int) -> None:
        name = f"{level_text(self._promise.level)} " if self._promise.is_fixed else ""
        says = f"{name}sets cover {{observed}}"
        claim = Claim(
            f"in the {name}set", role=Role.HEADLINE, says=says, metric="coverage", tag=(INSIDE,)
        )
        self._coverage = self._promise.claims(claim, survey)
        largest = survey.points(_SIZE)[0][-1] if self._columns is None else len(self._classes)
        sizes = [str(size) for size in range(int(largest) + 1)]
        shown = Claim("", self._promise.typical(survey), Role.SHOWN)
        self._by = {
            tag: Claims(
                tag, [shown._replace(tag=(tag, label)) for label in labels], overall_only=True
            )
            for tag, labels in ((_SIZE, sizes), (_CLASS, self._classes))
        }

    def assess(self, rows: Used[Sets]) -> Iterator[Shape]:
        size, _, level = rows.forecast
        hits, truths = self._hits(rows)
        yield self._coverage.shares(hits, None, level)
        yield Mean("mean_size", size, "size")
        yield Shares(_EMPTY, size == 0)
        if self.score:
            miss_rate = 1 - (self._promise.level if level is None else level)
            yield Mean("set_score", size + ~hits / miss_rate)
        for tag, codes in ((_SIZE, size), (_CLASS, truths)):
            yield Shares(self._by[tag], hits, band=States(codes, len(self._by[tag].claims)))

    def feature(self, name: str, forecast: Sets) -> Floats:
        return forecast.size.astype(np.float64)

    def regressors(self, rows: Used[Sets]) -> tuple[list[Array], list[Array]]:
        truths = self._hits(rows)[1]
        return [rows.forecast.size], [
            truths,
            *(truths == np.arange(min(len(self._classes), 30))[:, None]),
        ]

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        return {} if self.obstacle else gaps(measured)

    def curves(self, whole: Whole) -> dict[str, Curve]:
        measured, curves = whole.measured, {}
        for tag, noun in ((_SIZE, "set size"), (_CLASS, "true class")):
            seen = [index for index in measured.find(tag) if measured.rates.share[index, 0] > 0]
            labels = [str(measured.claims[index].tag[1]) for index in seen]
            titles = f"Coverage by {noun}", noun.capitalize(), "Coverage"
            curves[f"coverage_by_{tag}"] = curve_of(
                measured, seen, "bars", *titles, labels=labels, tabled=True
            )
        return curves

    def diagnose(self, evidence: Evidence) -> Fault:
        if self.obstacle:
            return DIFFERS
        return _TOO_SMALL if evidence.gap(evidence.worst).z < 0 else _TOO_LARGE


def _are_masks(head: pa.Array) -> bool:
    """Lists of one flag for each class, as MAPIE gives them. No set lists a label twice."""
    found = items(head)
    if found.values.type == pa.bool_():
        return True
    if not len(found.values) or found.lengths.min() < found.lengths.max():
        return False
    marks = np.array([truth(label) for label in as_text(found.values).to_pylist()])
    repeats = any(len(set(row)) < len(row) for row in marks.reshape(len(head), -1))
    return repeats and set(marks) <= {"0", "1"}


def _plain(labels: pa.Array) -> pa.Array:
    """Trimmed, and with 1.0 as 1."""
    return whole_numbers(pc.utf8_trim_whitespace(labels))


def _places(labels: pa.Array, classes: pa.Array) -> Integers:
    """One past the end for a label that is never the outcome."""
    places: Integers = pc.index_in(_plain(labels), classes).fill_null(len(classes)).to_numpy()
    return places


def _distinct_counts(found: Items) -> Integers:
    """The size of each set: a label listed twice counts once, and a blank not at all."""
    coded = categories(found.values)
    labels = _plain(coded.labels)
    same = encode(labels)
    real = coded.spread(flags(pc.not_equal(labels, "")))
    pairs = (found.owners * len(same.labels) + coded.spread(same.codes))[real]
    owners = pa.array(pairs).unique().to_numpy() // max(len(same.labels), 1)
    return np.bincount(owners, minlength=len(found.lengths))
