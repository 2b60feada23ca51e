"""The layouts that common forecasting and ML libraries write, as the options that read them."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from calib_cli.columns.patterns import matches


class Rank(Enum):
    """Whether a layout is tried before, with or after the usual names, such as lower and upper."""

    FIRST = auto()
    EQUAL = auto()
    """For a layout whose names could also be those of ordinary features."""
    LAST = auto()


NIXTLA = "Nixtla"
HUBVERSE = "hubverse"


class Producer(NamedTuple):
    name: str
    needs: str
    """The columns or patterns that show the layout, apart by spaces. `!name` must be absent."""
    options: Mapping[str, Any]
    when: Mapping[str, str] = {}
    """Columns that must hold just this value, once --where has been applied."""
    unmixed: tuple[str, ...] = ()
    """Columns whose values are different quantities, never to be pooled."""
    repeated: str = ""
    """A column whose values must recur, or else it numbers rows and not draws."""
    events: bool = False
    """Whether the outcome may take only two values. With more, these are point forecasts."""
    doubt: str = ""
    """Why this layout is offered, and not taken unasked."""
    note: str = ""
    """Shown if the level is left unknown."""
    yields_to: str = ""
    """Columns that are read instead if the same model has them, unless --family or --kind says."""
    rank: Rank = Rank.FIRST
    check: Callable[[Iterable[str]], bool] = bool
    """A further test of the columns' names."""


def _bounds(name: str, pattern: str, needs: str = "", **more: Any) -> Producer:
    """Intervals in the two columns that `pattern` names, with lower and upper in place of %."""
    options = {side: pattern.replace("%", side) for side in ("lower", "upper")}
    return Producer(name, " ".join([*options.values(), needs]), options, **more)


def _long(name: str, option: str, value: str, label: str, needs: str = "", **more: Any) -> Producer:
    """Long rows: `label` holds each row's level, draw, class or time, and `value` its forecast."""
    options = {option: value, "long": label} | ({"id": (".row",)} if needs == ".row" else {})
    return Producer(name, f"{value} {label} {needs}", options, **more)


def _family(name: str, **columns: str) -> dict[str, Any]:
    return {"family": name, "param": tuple(f"{key}={value}" for key, value in columns.items())}


def _bounds_pair_up(names: Iterable[str]) -> bool:
    """Nixtla names any quantile as a bound, whether or not it has a partner."""
    lower, upper = (
        {(hit["model"], hit["label"]) for _, hit in matches(f"{{model}}-{side}-*", names, True)}
        for side in ("lo", "hi")
    )
    return lower == upper


_NO_FAMILY = "the file does not name the distribution's family"
_HUB = "value", "output_type_id", "output_type"
_HUB_MIX = ("output_type", "target")
_OLD_HUB = "a forecast hub", "quantiles", "value", "quantile"
_PRED = {"ignore": (".pred_class",)}
_LOC_SCALE = ("normal", "laplace", "logistic", "cauchy")
_LOC, _SCALE, _DF = "{model}-loc", "{model}-scale", "{model}-df"
_SIZE, _LOGITS = "{model}-total_count", "{model}-logits"

PRODUCERS = (
    _bounds(
        "Prophet",
        "yhat_%",
        note="Prophet's intervals are 80% unless interval_width was set: --level 0.8.",
    ),
    Producer(
        NIXTLA,
        "{model}-lo-* {model}-hi-*",
        {"lower": "{model}-lo-*", "upper": "{model}-hi-*"},
        check=_bounds_pair_up,
    ),
    Producer(
        NIXTLA,
        "{model}-{bound}",
        {"quantiles": "{model}-{bound}"},
        check=lambda names: not _bounds_pair_up(names),
    ),
    *(
        Producer(NIXTLA, needs, options, doubt=doubt, yields_to="{model}-lo-*")
        for needs, options, doubt in (
            ("{model}_ql*", {"quantiles": "{model}_ql*"}, ""),
            (f"{_LOC} {_SCALE} {_DF}", _family("student_t", df=_DF, loc=_LOC, scale=_SCALE), ""),
            (f"{_LOC} {_SCALE} !{_DF}", _family("normal", loc=_LOC, scale=_SCALE), _NO_FAMILY),
            (f"{_LOC} !{_SCALE}", _family("poisson", mean=_LOC), _NO_FAMILY),
            (
                f"{_SIZE} {_LOGITS}",
                _family("negative_binomial", total_count=_SIZE, logits=_LOGITS),
                "",
            ),
        )
    ),
    Producer("AutoGluon", "item_id timestamp mean 0.5", {"quantiles": "*"}),
    Producer("Darts", "{name}_s0 {name}_s1 {name}_s2", {"samples": "{name}_s{n}"}, rank=Rank.EQUAL),
    _bounds("sktime", "{name}_*_%"),
    *(
        _long(HUBVERSE, option, *_HUB, when={"output_type": kind}, unmixed=_HUB_MIX)
        for option, kind in (("quantiles", "quantile"), ("samples", "sample"), ("probs", "pmf"))
    ),
    *(
        Producer(HUBVERSE, " ".join(_HUB), {option: "value"}, {"output_type": kind}, _HUB_MIX)
        for option, kind in (("prob", "cdf"), ("mean", "mean"))
    ),
    _long("scoringutils", "quantiles", "predicted", "quantile_level"),
    _long("scoringutils", "samples", "predicted", "sample_id", repeated="sample_id"),
    _long("scoringutils", "probs", "predicted", "predicted_label"),
    _long("scoringutils", "quantiles", "prediction", "quantile"),
    _long("scoringutils", "samples", "prediction", "sample", repeated="sample"),
    Producer(
        "scoringutils", "predicted observed", {"prob": "predicted"}, events=True, rank=Rank.LAST
    ),
    Producer(
        "scoringutils", "prediction true_value", {"prob": "prediction"}, events=True, rank=Rank.LAST
    ),
    _long(*_OLD_HUB, "!type", rank=Rank.LAST),
    _long(*_OLD_HUB, "type", when={"type": "quantile"}, unmixed=("type",), rank=Rank.LAST),
    _bounds(
        "tidymodels",
        ".pred_%",
        note="tidymodels' intervals are 95% unless level was set: --level 0.95.",
    ),
    _long("tidymodels", "quantiles", ".pred_quantile", ".quantile_levels", ".row"),
    _long("tidymodels", "survival", ".pred_survival", ".eval_time", ".row"),
    _long("tidymodels", "survival", ".pred_survival", ".eval_time", "!.row"),
    _long("tidymodels", "survival", ".pred.pred_survival", ".pred.eval_time"),
    *(
        Producer(
            "tidymodels",
            ".pred_{class} !.pred_lower !.pred_quantile !.pred_survival !.pred_time",
            options,
        )
        for options in ({"probs": ".pred_*", **_PRED}, {"prob": ".pred_{positive}"})
    ),
    Producer("H2O", "predict p0 p1 !p2", {"prob": "p1"}),
    Producer("H2O", "predict cal_p0 cal_p1", {"prob": "cal_p1"}),
    Producer("H2O", "predict p1 p2", {"probs": "p{n}"}),
    Producer(
        "PyCaret",
        "prediction_label prediction_score !prediction_score_{class}",
        {"predicted": "prediction_label", "confidence": "prediction_score"},
    ),
    Producer(
        "PyCaret", "prediction_label prediction_score_{class}", {"probs": "prediction_score_*"}
    ),
    Producer("Spark ML", "rawPrediction probability", {"probs": "probability"}),
    Producer(
        "BigQuery ML",
        "prediction_interval_lower_bound prediction_interval_upper_bound confidence_level",
        {
            "lower": "prediction_interval_lower_bound",
            "upper": "prediction_interval_upper_bound",
            "level": "confidence_level",
        },
    ),
    Producer("BigQuery ML", "predicted_{name}_probs.prob", {"probs": "predicted_{name}_probs"}),
    *(
        _bounds(
            "statsmodels",
            f"{stem}_%",
            f"mean {unless}",
            doubt=doubt,
            note="statsmodels' intervals are 95% unless alpha was set: --level 0.95.",
        )
        for stem, unless, doubt in (
            ("obs_ci", "", ""),
            ("pi", "", ""),
            (
                "mean_ci",
                "!obs_ci_lower !pi_lower",
                "mean_ci is a prediction interval from a state-space model such as SARIMAX, but "
                "from a GLM it bounds only the mean, and is not meant to cover observations",
            ),
        )
    ),
    Producer("NannyML", "y_pred_proba_{class}", {"probs": "y_pred_proba_*"}),
    *(
        Producer(
            "NGBoost", "loc scale !df", _family(name, loc="loc", scale="scale"), doubt=_NO_FAMILY
        )
        for name in _LOC_SCALE
    ),
    Producer("NGBoost", "loc scale !df", _family("halfnormal", scale="scale"), doubt=_NO_FAMILY),
    Producer("NGBoost", "loc scale df", _family("student_t", df="df", loc="loc", scale="scale")),
    Producer(
        "NGBoost", "s scale !loc", _family("lognormal", median="scale", sdlog="s"), rank=Rank.EQUAL
    ),
    *(
        Producer("NGBoost", needs, options, doubt=_NO_FAMILY, rank=Rank.LAST)
        for needs, options in (
            ("alpha beta", _family("gamma", shape="alpha", rate="beta")),
            ("shape scale", _family("weibull", shape="shape", scale="scale")),
            ("shape scale", _family("gamma", shape="shape", scale="scale")),
            ("mu", _family("poisson", mean="mu")),
            ("scale !shape", _family("exponential", scale="scale")),
        )
    ),
)

PRODUCERS_OUTCOMES = {
    "Prophet": ("y",),
    NIXTLA: ("y",),
    "hubverse": ("oracle_value", "observation"),
    "scoringutils": ("observed", "true_value"),
    "Spark ML": ("label",),
}
"""A producer's own names for the outcome. In its files, other usual names are features or tasks."""
LAST_RESORT_OUTCOMES = ("labels", "targets", "label_ids")
"""As deep-learning code names them. They are the outcome only if no other name is a usual one."""
OUTCOME_NAMES = {
    "observed": (
        *("y", "y_true", "observed", "actual", "label", "target", "truth", "outcome", "obs"),
        *("true_value", "oracle_value", "observation", "y_test", "true_label", "actuals"),
        *("groundtruth", "ground_truth", "true_class", "gold_label", "actual_label", "y_actual"),
        *LAST_RESORT_OUTCOMES,
    ),
    "time": ("time", "duration", "survival_time", "follow_up", "futime", "time_to_event"),
    "event": ("event", "status", "event_observed"),
    "entry": ("entry", "entry_time", "entry_age", "tstart"),
}
MODEL_NAMES = ("model", "model_id")
