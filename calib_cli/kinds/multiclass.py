"""Class probabilities: the top label is right, and each class occurs, as often as promised."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.errors import CalibError, Limit
from calib_cli.inference.bands import bands
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Claim, Claims, Mean, Role, Shape, Shares, States
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds import faults
from calib_cli.kinds.base import Kind, Used, Whole
from calib_cli.kinds.columns import Columns, either, missing, single
from calib_cli.kinds.corrections.base import Correction
from calib_cli.kinds.faults import Evidence, Fault
from calib_cli.kinds.levels import parse_level
from calib_cli.kinds.outcomes import Classes, Labels, canonical, truth
from calib_cli.kinds.picks import Contents, Header, Picks
from calib_cli.kinds.readouts import calibration_errors, curve_of, reliability
from calib_cli.maths.arrays import Array, Flags, Floats, Integers
from calib_cli.maths.codes import first_true, picked
from calib_cli.maths.scores import log_loss
from calib_cli.report.audit import Display
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.sources.cells import Coded, row_error
from calib_cli.sources.nested import is_list

TOP = ("top", 1)
CLASS = "class"
_MOST_CLASSES_IN_SLICES = 20
_SUM_TOLERANCE = 0.02 + 1e-9
_PREFIXED = re.compile(r"(?i)((?:p|prob|proba|probability|y_prob|y_proba)[ _.]).+")
_NOT_CLASSES = re.compile(r"(?i)p[ _.]val(ue)?s?([ _.].*)?")


class Probabilities(NamedTuple):
    confidence: Floats
    by_class: Floats | None
    """A row for each class, unless only the top label was given."""
    predicted: Coded | None = None


class Multiclass(Kind[Probabilities]):
    name = "multiclass"
    forecast_options = ("probs", "predicted", "confidence")
    other_options = ("classes", "ece_bins")
    label_options = ("observed", "predicted")
    features = ("@confidence",)
    score = "brier"
    corrections: tuple[str, ...] = ("temperature", "conformal")
    level_is_asked = True
    display = Display("accuracy", {"Brier": "brier", "ECE": "ece"})

    def __init__(self, picks: Picks, contents: Contents) -> None:
        self.classes: Sequence[str] = ()
        self._columns, self._picks = None, picks
        if "probs" in picks.columns:
            picks.refuse("probs", "predicted", "confidence")
            self._columns = Columns.of(picks.columns["probs"], picks, contents)
            self._name_classes(self._columns.labels, picks, contents)
            return
        picks.refuse("confidence", "classes")
        self._predicted = Labels(picks.require("predicted", "Top-label forecasts"))
        self._confidence = single(picks.require("confidence", "Top-label forecasts"))
        self.score, self.corrections = "top_label_brier", ("logistic", "isotonic")
        self.display = Display("accuracy", {"ECE": "ece"})
        if "observed" in picks.columns:
            self.outcome = Labels(picks.columns["observed"])

    @classmethod
    def of_classes(cls, labels: Sequence[str], picks: Picks, contents: Contents) -> "Multiclass":
        """For a kind that reads the probabilities itself."""
        kind = cls.__new__(cls)
        kind._name_classes(labels, picks, contents)
        return kind

    def _name_classes(self, labels: Sequence[str], picks: Picks, contents: Contents) -> None:
        self.classes = class_names(labels, picks)
        if len(labels) == 1:
            raise CalibError("Class probabilities need two classes or more. For one, use --prob.")
        # A model with no forecast at all has no classes by which to read an outcome.
        if "observed" in picks.columns and labels:
            self.outcome = Classes(picks.columns["observed"], self.classes, picks, contents)

    @classmethod
    def guess(cls, header: Header) -> Iterator[dict[str, Any]]:
        names = [name.strip() for name in header.names if not _NOT_CLASSES.fullmatch(name.strip())]
        stems = Counter(found[1].lower() for found in map(_PREFIXED.fullmatch, names) if found)
        readings: list[dict[str, Any]] = [
            {"probs": f"{stem}*"} for stem, count in stems.items() if count > 1
        ]
        for name in filter(
            None, map(header.names.find, ("probs", "probabilities", "proba", "probability"))
        ):
            readings += [{"probs": name}] if header.is_nested(name) else []
        label = header.names.first(["predicted", "prediction", "predicted_label", "y_pred", "pred"])
        if not readings and label and (confidence := header.names.find("confidence")):
            readings.append({"predicted": label, "confidence": confidence})
        yield from readings

    @classmethod
    def guess_by_outcomes(cls, header: Header, outcomes: Sequence[str]) -> Iterator[dict[str, Any]]:
        columns = header.named_after(outcomes)
        if columns and header.types[columns[0]] != pa.bool_():
            yield {"probs": ",".join(columns)}

    @classmethod
    def fits(cls, picks: Picks) -> bool:
        return not has_members(picks)

    @classmethod
    def lists_outcome(cls, picks: Picks, contents: Contents, label_column: str) -> bool:
        if has_members(picks) or "observed" not in picks.columns:
            return False
        outcomes, classes = (
            set(map(truth, contents.distinct(name, lambda seen: len(seen) > 3))) - {"na", "nan"}
            for name in (picks.columns["observed"].names[0], label_column)
        )
        return outcomes <= {"0", "1"} and not outcomes <= classes

    def read(self, batch: pa.RecordBatch) -> tuple[Probabilities, Flags | None]:
        if self._columns is None:
            confidence = self._confidence.probabilities(batch)[0]
            predicted, absent = self._predicted.read(batch)
            return Probabilities(confidence, None, predicted), either(absent, missing(confidence))
        by_class = self._columns.probabilities(batch)
        if not len(by_class):
            return Probabilities(np.empty(0), by_class), missing(by_class)
        totals = by_class.sum(axis=0)
        require_unit_sums(batch, totals, str(self._columns.pick))
        return Probabilities(by_class.max(axis=0), by_class), missing(totals)

    def survey(self, rows: Used[Probabilities]) -> Iterator[Surveyed]:
        yield Surveyed("confidence", rows.forecast.confidence, probabilities=True)

    def prepare(self, survey: Survey, curve_bins: int) -> None:
        says = "the top label is right {observed} of the time against {promised} promised"
        claim = Claim(
            "the top label is right", role=Role.HEADLINE, says=says, metric="accuracy", tag=TOP
        )
        self.top = bands(claim, "confidence", survey, "confidence", curve_bins)
        says = " occurs {observed} of the time against {promised} promised"
        claims = [
            Claim(
                f"class {name} occurs",
                role=Role.ASIDE,
                says=f"class {name}{says}",
                tag=(CLASS, name),
            )
            for name in self.classes
        ]
        many = len(claims) > _MOST_CLASSES_IN_SLICES
        self.occurs = Claims(CLASS, claims, rounding=self.top.claims.rounding, overall_only=many)

    def assess(self, rows: Used[Probabilities]) -> Iterator[Shape]:
        confidence, by_class, _ = rows.forecast
        if by_class is None:
            right = _top_label_is_right(rows)
            yield Mean("top_label_brier", (confidence - right) ** 2)
        else:
            right, scores = class_scores(by_class, confidence, rows.outcome)
            yield from scores
            yield Shares(self.occurs, States(rows.outcome, len(by_class)), promise=by_class)
        yield Shares(self.top.claims, right, promise=confidence, band=self.top.of(confidence))
        yield Mean("mean_confidence", confidence, "confidence")

    def feature(self, name: str, forecast: Probabilities) -> Floats:
        return forecast.confidence

    def regressors(self, rows: Used[Probabilities]) -> tuple[list[Array], list[Array]]:
        confidence, by_class, _ = rows.forecast
        if by_class is None:
            return [confidence], list(rows.outcome.codes == np.arange(30)[:, None])
        labels, few = rows.outcome, by_class[:30]
        chance = picked(by_class, labels)
        return [confidence, *few], [labels, chance, *(labels == np.arange(len(few))[:, None])]

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        return calibration_errors(measured, *TOP)

    def curves(self, whole: Whole) -> dict[str, Curve]:
        measured = whole.measured
        curves = {"reliability": reliability(measured, "Confidence", "Accuracy", *TOP)}
        if self.classes:
            titles = "Calibration by class", "Mean predicted probability", "Observed frequency"
            curves["classes"] = curve_of(
                measured,
                measured.find(CLASS),
                "diagonal",
                *titles,
                n=None,
                labels=self.classes,
                tabled=True,
            )
        return curves

    def default_correction(self, level: str | None) -> str:
        return "conformal" if level and self._columns is not None else self.corrections[0]

    def correction(self, method: str, level: str | None) -> Correction:
        from calib_cli.kinds.corrections.classes import ConformalSets, Temperature
        from calib_cli.kinds.corrections.probabilities import BY_NAME

        if method == "conformal" and not level:
            raise CalibError("Say what coverage the sets should have, such as --level 0.9.")
        if method != "conformal" and level:
            raise CalibError(
                f"--level has no use with the {method} correction. It asks for prediction sets, "
                "which take --method conformal and every class's probability, as --probs."
            )
        if self._columns is None:
            return BY_NAME[method](self._confidence, attrgetter("confidence"), _top_label_is_right)
        if level:
            return ConformalSets(self._columns, self.classes, self._picks, parse_level(level))
        return Temperature(self._columns, self.classes)

    def diagnose(self, evidence: Evidence) -> Fault:
        if evidence.any_clear(*TOP) or evidence.measured.claims[evidence.worst].tag[0] != CLASS:
            gap = max(evidence.gaps(*TOP, role=Role.TESTED), key=lambda gap: abs(gap.z))
            return faults.OVERCONFIDENT if gap.z < 0 else faults.UNDERCONFIDENT
        return Fault(
            "the classes' shares are off",
            "Check for a changed class balance, resampling or class weights.",
        )


def class_names(labels: Sequence[str], picks: Picks) -> Sequence[str]:
    Limit.CLASSES.check(len(labels), "The forecast")
    if "classes" not in picks.options:
        return labels
    names = [name.strip() for name in picks.options["classes"].split(",")]
    if len(set(names)) != len(labels) or len(names) != len(labels):
        raise CalibError(f"--classes must give {len(labels)} different names, one for each class.")
    return names


def has_members(picks: Picks) -> bool:
    """Whether --probs holds the probabilities of several ensemble members."""
    pick = picks.columns.get("probs")
    if pick is None:
        return False
    kind = picks.types[pick.names[0]]
    if not pick.single:
        return bool(pick.members) or is_list(kind)
    return kind.num_fields == 1 and is_list(kind.field(0).type)


def require_unit_sums(batch: pa.RecordBatch, totals: Floats, columns: str) -> None:
    """`totals` may have a row for each member."""
    off = np.atleast_2d(np.abs(totals - 1) > _SUM_TOLERANCE)
    if off.any():
        index = int(off.any(axis=0).argmax())
        total = np.atleast_2d(totals)[off[:, index].argmax(), index]
        raise row_error(
            batch,
            index,
            f"the probabilities in {columns} sum to {total:.4g}, not 1. Check that these are all "
            "the classes and nothing else; normalise one-against-rest scores first.",
        )


def class_scores(
    by_class: Floats, confidence: Floats, labels: Integers
) -> tuple[Flags, list[Mean]]:
    """Whether the top label is right, a tie going to the first class; and the proper scores."""
    chance = picked(by_class, labels)
    right = first_true(by_class == confidence) == labels
    brier = np.einsum("kn,kn->n", by_class, by_class) - 2 * chance + 1
    return right, [Mean("brier", brier), Mean("log_loss", log_loss(chance))]


def _top_label_is_right(rows: Used[Probabilities]) -> Flags:
    predicted, observed = rows.forecast.predicted, rows.outcome
    assert predicted
    ours, theirs = (
        pa.array([canonical(label) for label in coded.labels.to_pylist()], pa.string())
        for coded in (predicted, observed)
    )
    same: Flags = pc.equal(ours.take(predicted.codes), theirs.take(observed.codes)).to_numpy(False)
    return same
