"""Which column holds the outcome where no option says. If two might, stop and offer both."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from calib_cli.binding.detection import Given
from calib_cli.binding.hubs import truths_beside
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.producers import (
    LAST_RESORT_OUTCOMES,
    OUTCOME_NAMES,
    PRODUCERS_OUTCOMES,
    Producer,
)
from calib_cli.binding.quantities import MOST_CHOICES
from calib_cli.binding.trial_counts import counted_events
from calib_cli.columns.patterns import for_model
from calib_cli.errors import CalibError, listing
from calib_cli.io.names import fold_name, is_row_index
from calib_cli.io.rows import unique
from calib_cli.kinds.mean import EXPOSURES, claim_columns
from calib_cli.options import as_flags, flag

_VAGUE = {"label", "target", *LAST_RESORT_OUTCOMES}
"""Usual names of the outcome that predictions and tasks have too."""
_AT_STATIONS = {
    **dict.fromkeys(("t2m", "2t", "tas", "2m_temperature"), "^(air_?|obs_)?temp|^t2m|^tavg"),
    **dict.fromkeys(("tp", "total_precipitation"), "^(obs_)?(precip|prcp|rain|tp_)"),
}
"""What stations call the variables of weather models."""
_SAYS_TRUTH = re.compile(
    r"truth|(^|[_.-])(true|actual|observed|gold|gt)([_.-]|$|label|class)"
    r"|(real|correct|expected|human)[_.-]?(label|class|answer)"
)
_TRUTH_WORD = "(true|truth|actuals?|observed|obs)"
_AFFIX = re.compile(rf"^{_TRUTH_WORD}[_.-]|[_.-]{_TRUTH_WORD}$")


def target_of(outcome: str) -> str:
    """What a column of outcomes measures: sales, for sales_actual as for sales."""
    return _AFFIX.sub("", fold_name(outcome))


class OutcomeSearch(NamedTuple):
    inputs: Inputs
    producer: Producer | None
    taken: Collection[str]
    """The columns that have another role, such as groups and keys."""
    target: str | None
    """What the rows say that they forecast."""

    def of_each_model(self, models: Mapping[str | None, Given]) -> dict[str | None, Given]:
        """Columns side by side forecast several targets if outcomes are named after them."""
        by_target = {target_of(name): name for name in self._named_after_targets()}
        own = {
            model: options.get("observed") or by_target.get(fold_name(model or ""))
            for model, options in models.items()
        }
        if len(models) == 1:
            return dict(models)
        if not any(own.values()):
            self._require_one_target([model or "" for model in models])
            return dict(models)
        guessed = any("observed" not in options for options in models.values())
        rivals = self._usual("observed", ()) if guessed else []
        if rivals or not all(own.values()):
            raise self._ask(
                "observed",
                unique([*filter(None, own.values()), *rivals]),
                f"{listing(models)} may be models of one outcome, or different targets",
            )
        return {model: {**options, "observed": own[model]} for model, options in models.items()}

    def _require_one_target(self, models: Sequence[str]) -> None:
        """Ask before forecasts that may be of several targets are scored against one outcome."""
        usual, names = self._usual("observed", ()), self.inputs.observations.names
        if not self.producer and not usual and all(map(names.find, models)):
            reason = f"the columns {listing(models)} may be outcomes, or point forecasts"
            raise self._ask("observed", ["{model}", "COL"], reason)
        patterns = self.producer.options if self.producer else {}
        if usual and any("{name}" in text for text in patterns.values()):
            alone = [{key: for_model(text, m) for key, text in patterns.items()} for m in models]
            raise CalibError(
                f"{names.place}: {listing(models)} may be models of one outcome, or different "
                "targets. Name the outcome of them all, or the columns of one:",
                map(as_flags, [{"observed": usual[0]}, *alone][:MOST_CHOICES]),
            )

    def find(self, option: str, forecasts: Sequence[str], given: Given) -> str:
        """The column for --observed, --time or --event, beside the forecasts of these options."""
        source, truth = self.inputs.observations, self.inputs.truth
        names = source.names.without(() if truth else set(forecasts))
        if own := names.first(
            PRODUCERS_OUTCOMES.get(self.producer.name, ()) if self.producer else ()
        ):
            return own
        spare = [
            n for n in source.stored if n in names and n not in self.taken and not is_row_index(n)
        ]
        found = self._usual(option, () if truth else forecasts)
        if option == "observed":
            found = unique([*found, *self._namesake(forecasts)])
        if truth and len(spare) == 1 and not set(found) - set(self.taken):
            found = unique([*spare, *found])
        # Long forecasts and their truth both tend to call their number 'value'.
        if truth and not found and len(forecasts) == 1:
            found = list(filter(None, [names.find(forecasts[0])]))
        if truth and not found and len(forecasts) == 1:
            pattern = _AT_STATIONS.get(fold_name(forecasts[0]))
            found = [name for name in spare if pattern and re.search(pattern, fold_name(name))]
        # Beside other forecasts than of a mean, earlier claims are a common feature.
        claims = claim_columns(spare) if option == "observed" else []
        if not found and "mean" in given and _are_of_insurance(claims, self.inputs):
            found = claims
        if len(found) == 1:
            return found[0]
        if found:
            raise self._ask(option, found, "more than one column may be the outcome")
        likely = [name for name in spare if truth or _SAYS_TRUTH.search(fold_name(name))]
        choices = [as_flags({option: name}) for name in unique([*likely, *claims])]
        if "prob" in given and (counts := counted_events(self.inputs, forecasts)):
            choices = list(map(as_flags, counts))
        choices = choices or [f"{flag(option)} COL"]
        choices = [*_one_for_each(forecasts, spare), *choices] if option == "observed" else choices
        if not truth:
            in_hub = [as_flags({"truth": file}) for file in truths_beside(source.place)]
            choices = in_hub or [*choices, "--truth FILE"]
        raise CalibError(
            f"Cannot tell which column of {names.place} is the outcome. The columns are: "
            f"{listing(names, 30) or listing(forecasts)}. "
            f"Name it{'' if truth else ', or a file of observations'}:",
            choices[:MOST_CHOICES],
        )

    def _usual(self, option: str, forecasts: Iterable[str]) -> list[str]:
        """The columns whose names say that they are the outcome."""
        tasks = self.producer.unmixed if self.producer else ()
        names = self.inputs.observations.names
        names = names.without({*forecasts, *map(names.find, tasks)})
        found = unique(filter(None, map(names.find, OUTCOME_NAMES[option])))
        found = [name for name in found if fold_name(name) not in LAST_RESORT_OUTCOMES] or found
        truthful = [name for name in names if _SAYS_TRUTH.search(fold_name(name))]
        # Users group by the true class, so a role elsewhere does not rule such a column out.
        found = [name for name in found if name not in self.taken or name in truthful] or found
        if found and _VAGUE.issuperset(map(fold_name, found)):
            found += [name for name in truthful if name in self.inputs.observations.stored]
        return found

    def _named_after_targets(self) -> list[str]:
        """The columns that may be outcomes named after their target.

        In the forecasts' own file, a column with the bare name of a model is its point forecast.
        """
        return [
            name
            for name in self.inputs.observations.stored
            if _AFFIX.search(fold_name(name))
            or (name not in self.taken and not self.inputs.source.names.find(name))
        ]

    def _namesake(self, forecasts: Sequence[str]) -> list[str]:
        """The outcome that the forecasts' columns or rows are named after, if there is one."""
        folded = [fold_name(name) for name in forecasts]

        def is_forecast(target: str) -> bool:
            prefixes = tuple(target + separator for separator in "_-.")
            named = bool(folded) and all(name.startswith(prefixes) for name in folded)
            return named or target == fold_name(self.target or "")

        found = [name for name in self._named_after_targets() if is_forecast(target_of(name))]
        return sorted((name for name in found if name not in forecasts), key=len)[-1:]

    def _ask(self, option: str, columns: Sequence[str], reason: str) -> CalibError:
        return CalibError(
            f"{self.inputs.observations.place}: {reason}. Say which is the outcome:",
            [as_flags({option: name}) for name in columns[:MOST_CHOICES]],
        )


def _are_of_insurance(claims: Sequence[str], inputs: Inputs) -> bool:
    """Without an exposure, a column named just claims may be a feature of any regression."""
    exposure = inputs.options.exposure or inputs.names.first(EXPOSURES)
    return bool(exposure or {*map(fold_name, claims)} - {"claim", "claims"})


def _one_for_each(forecasts: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Where columns such as y_cat and y_dog stand beside p_cat and p_dog: the two readings."""
    stems = unique(name.partition("_")[0] for name in forecasts)
    if len(stems) != 1 or len(forecasts) < 2:
        return []
    stem, labels = stems[0], [name.removeprefix(stems[0]) for name in forecasts]
    stems = [name.removesuffix(labels[0]) for name in columns if name.endswith(labels[0])]
    found = [own for own in stems if {own + label for label in labels} <= {*columns}]
    return [
        as_flags({option: f"{stem}_*", "observed": f"{own}_*"})
        for own in found[:1]
        for option in ("prob", "probs")
    ]
