"""Every option, declared once: flags, config keys and Python keywords all come from here."""

import math
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

from calib_cli.errors import CalibError, Limit, listing, quoted, suggestion

Given = TypeVar("Given")
Stored = TypeVar("Stored")


class Converted(Generic[Given, Stored]):
    """The type of an option that is given in several forms and stored in one.

    Type checkers read this as a descriptor: the keyword takes `Given`, and the attribute is
    `Stored`. There is never an instance, since `Options.of` does the converting.
    """

    def __get__(self, options: object, owner: type) -> Stored:
        raise NotImplementedError

    def __set__(self, options: object, value: Given) -> None: ...


Value = str | float | os.PathLike[str] | Iterable[Any] | None
Text = Converted[Value, str | None]
Many = Converted[Value, tuple[str, ...]]
NumberText = Converted[str | float | None, str]
"""A number that is kept as it was typed."""

FORECAST = "Forecast and outcome columns"
ROWS = "Which rows"
SLICES = "Which slices"
TESTS = "Tests"
FILES = "Reading files"
OUTPUT = "Output"
MACHINE = "Resources"
COMPARISON = "The comparison"
CONFORMAL = "Calibration set"
CORRECTION = "The correction"
MONITOR = "The monitor"
PANELS = (SLICES, FORECAST, ROWS, TESTS, OUTPUT, FILES, MACHINE)
OUTCOME_OPTIONS = ("observed", "time", "event", "entry")
OUTPUT_FILES = ("save", "out", "json", "html", "junit", "prometheus", "leaderboard")
MOST_CALIBRATION_POINTS = 10**10


def option(
    panel: str, metavar: str, text: str, default: Any = None, choices: Iterable[str] = ()
) -> Any:
    """A field with its help: the panel that lists it, its value's placeholder and its text."""
    about = {"panel": panel, "metavar": metavar, "help": text, "choices": tuple(choices)}
    return field(default=default, metadata=about)


def help_text(spec: Field[Any]) -> str:
    default = "" if spec.default in (None, (), False) else f" Default: {spec.default}."
    return f"{spec.metadata['help']}{default}"


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(values: Mapping[str, Any]) -> str:
    """Options as they would be typed in a shell."""
    words = []
    for name, value in values.items():
        for item in value if isinstance(value, tuple | list) else [value]:
            words += [flag(name)] if item is True else [flag(name), shlex.quote(str(item))]
    return " ".join(words)


def require(holds: bool, name: str, rule: str) -> None:
    if not holds:
        raise CalibError(f"{flag(name)} must be {rule}.")


@dataclass_transform(kw_only_default=True)
class _Dataclass:
    """Makes each subclass a frozen dataclass of keywords."""

    def __init_subclass__(cls) -> None:
        # Generating these methods for each command's sixty fields would slow every start.
        dataclass(frozen=True, init=False, repr=False, eq=False)(cls)

    def __init__(self, **values: Any) -> None:
        vars(self).update(values)
        if values.get("sum_truth") and values.get("unmatched") is None:
            vars(self)["unmatched"] = "0"
        self.check()

    def check(self) -> None:
        """Refuse values that cannot be meant."""


class Options(_Dataclass):
    unused: ClassVar[tuple[str, ...]] = ()
    """Inherited options that the command does not offer."""

    config: Text = option(FILES, "FILE", "Read options from a TOML file. Flags win.")
    format: str = option(
        OUTPUT, "", "What goes to stdout.", "table", ("table", "json", "csv", "markdown")
    )
    json: Text = option(OUTPUT, "FILE", "Also write the report as JSON.")
    plots: Text = option(OUTPUT, "DIR", "Also write the figures to this folder.")
    plot_format: str = option(OUTPUT, "", "The format of --plots.", "png", ("png", "svg", "pdf"))
    html: Text = option(OUTPUT, "FILE", "Also write one self-contained page.")
    title: Text = option(OUTPUT, "TEXT", "The title of that page. Default: the files' names.")
    quiet: bool = option(OUTPUT, "", "Print nothing unless the exit status is not 0.", False)

    @classmethod
    def offered(cls) -> dict[str, Field[Any]]:
        return {spec.name: spec for spec in fields(cls) if spec.name not in cls.unused}

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """Options from keywords, over those of a config file if one is named."""
        given = {name: value for name, value in keywords.items() if value is not None}
        known = cls.offered()
        if "config" in given:
            stored = _read_config(os.fspath(given["config"]))
            given = {name: value for name, value in stored.items() if name in known} | given
        for name in given.keys() - known.keys():
            hint = suggestion(name, known, "options")
            raise CalibError(f"There is no option {quoted(name)}. {hint}")
        return cls(**{name: _coerce(known[name], value) for name, value in given.items()})


class InputOptions(Options):
    kind: Text = option(
        FORECAST,
        "KIND",
        "Needed only where the columns leave doubt: interval, quantile, distribution, samples, "
        "mean, binary, multiclass, ordinal, set, credal or survival.",
    )
    observed: Text = option(FORECAST, "COL", "The outcome. A pattern: one-hot classes, or labels.")
    lower: Text = option(FORECAST, "COL", "Lower bounds, with --upper. A * is the level or class.")
    upper: Text = option(FORECAST, "COL", "Upper bounds. In a pattern, * is the level or class.")
    level: Text = option(FORECAST, "LEVEL", "Promised coverage: 0.9, 90% or a column.")
    quantiles: Text = option(FORECAST, "COLS", "Quantiles, such as 'q*', where * is the level.")
    family: Text = option(FORECAST, "NAME", "The distribution's family, such as normal.")
    param: Many = option(FORECAST, "NAME=COL", "A parameter of the family: column or number.", ())
    pit: Text = option(FORECAST, "COL", "Ready PIT values.")
    samples: Text = option(FORECAST, "COLS", "Draws: a pattern such as 'draw_*', or a list column.")
    mean: Text = option(FORECAST, "COL", "Expected value, maybe per --exposure. a,b: two models.")
    exposure: Text = option(FORECAST, "COL", "--mean is for one unit of this, such as a year.")
    mean_is: Text = option(
        FORECAST, "", "total: --mean already includes the --exposure.", None, ("rate", "total")
    )
    threshold: Many = option(
        FORECAST, "'OP VALUE'", "The event is an outcome such as '>=10'. Repeatable.", ()
    )
    units: Text = option(
        FORECAST, "A,B", "The forecasts' unit and the outcomes', if they differ: K,C or m/s,kt."
    )
    trials: Text = option(FORECAST, "COL", "The outcome counts the events in this many trials.")
    prob: Text = option(FORECAST, "COL", "Probability of the event. a,b is a model per column.")
    positive: Text = option(FORECAST, "LABEL", "The outcome, or event code, that is the event.")
    probs: Text = option(FORECAST, "COLS", "Class probabilities, such as 'p_*' or cat,dog.")
    classes: Text = option(FORECAST, "A,B,…", "The classes' names, in the order of a list column.")
    ordered: bool = option(FORECAST, "", "The classes are in order: low, middle, high.", False)
    edges: Text = option(FORECAST, "X,Y,…", "Cut a numeric outcome into ordered classes (a, b].")
    prob_scale: Text = option(
        FORECAST, "", "How probabilities are written.", None, ("logit", "log", "percent")
    )
    predicted: Text = option(FORECAST, "COL", "The top label, with --confidence.")
    confidence: Text = option(FORECAST, "COL", "The probability of the top label.")
    set: Text = option(FORECAST, "COLS", "Prediction sets: a list, text as a|b, or 0/1 columns.")
    p_values: Text = option(FORECAST, "COLS", "Conformal p-values, one for each class.")
    time: Text = option(FORECAST, "COL", "Time to the event or to censoring.")
    event: Text = option(FORECAST, "COL", "1 if the event was seen, 0 if censored.")
    entry: Text = option(FORECAST, "COL", "The time at which a row came under observation.")
    censored: Text = option(FORECAST, "CODE,…", "Event codes of censoring. Others then compete.")
    horizon: Many = option(
        FORECAST, "TIME", "When to check risks, in the units of --time. Repeatable.", ()
    )
    survival: Text = option(FORECAST, "COLS", "Survival probabilities, such as 's_*' (* is time).")
    risk: Text = option(FORECAST, "COL", "Risk of --event by --horizon, in the units of --time.")

    count: Text = option(ROWS, "COL", "Each row stands for this many independent rows.")
    where: Many = option(ROWS, "'COL OP VALUE'", "Keep matching rows. Repeat for 'and'.", ())
    date: Text = option(ROWS, "COL", "The time that a forecast is for.")
    origin: Text = option(ROWS, "COL", "The time at which it was made.")
    step: NumberText = option(
        ROWS, "TIME", "One step of @horizon: 1d, business or none. Default: found."
    )
    model: Text = option(ROWS, "COL", "Column or model name. Also a,b, @file, @folder, none.")
    long: Text = option(ROWS, "COL", "Rows that differ only in this column are one forecast.")
    id: Many = option(ROWS, "COL", "What identifies a forecast. Default: all other columns.", ())
    ignore: Many = option(ROWS, "COL", "Keep a column out of identities and the search.", ())
    truth: Any = option(ROWS, "FILE", "Join the observations from another file.")
    on: Many = option(
        ROWS, "KEY[=THEIRS]", "A key for --truth, or @row. Default: shared columns.", ()
    )
    unmatched: NumberText = option(ROWS, "VALUE", "The outcome of a forecast that --truth lacks.")
    sum_truth: bool = option(
        ROWS, "", "Add up --truth's rows of each key. With none, it is 0.", False
    )

    missing: Many = option(FILES, "TEXT", "Another spelling of a missing cell. Repeatable.", ())
    accumulation: Text = option(
        FILES, "TIME", "NetCDF rain that is a running total: the outcomes' period, as 24h, or none."
    )
    sheet: Text = option(FILES, "NAME", "The sheet of a workbook.")
    truth_sheet: Text = option(FILES, "NAME", "The sheet of --truth, if both are workbooks.")
    separator: Text = option(FILES, "CHAR", "The CSV separator. Default: found from the header.")
    decimal: Text = option(FILES, "", "The decimal mark, where 1,234 leaves doubt.", None, ".,")
    encoding: Text = option(FILES, "NAME", "For CSV that is neither UTF-8 nor UTF-16: cp1252, …")
    date_order: Text = option(FILES, "", "How to read 03/04/2026.", None, ("dmy", "mdy"))

    threads: int | None = option(MACHINE, "N", "Default: the cores that the process may use.")
    scheduler: Text = option(MACHINE, "ADDRESS", "Run on a Dask cluster: tcp://host:8786.")
    scratch: Text = option(MACHINE, "DIR", "For temporary files. Dask workers must share it.")

    def check(self) -> None:
        if self.threads is not None:
            require(self.threads >= 1, "threads", "1 or more")
            Limit.THREADS.check(self.threads, "--threads")
        for name in ("on", "sum_truth", "unmatched", "truth_sheet") if self.truth is None else ():
            if getattr(self, name):
                raise CalibError(f"{flag(name)} needs the observations' file: --truth FILE.")


class TestOptions(InputOptions):
    group: Many = option(SLICES, "COL", "A table by value. Repeatable. Also a,b or age:25,65.", ())
    feature: Many = option(
        SLICES,
        "COL",
        "A table by bins of a number or date. Repeatable. "
        "Also a/b, @width, @prediction, @size, @confidence.",
        (),
    )
    bins: int = option(SLICES, "N", "Bins for each --feature.", 5)
    weight: Text = option(TESTS, "COL", "Row weights.")
    all_events_kept: bool = option(TESTS, "", "The weights' sampling dropped no event.", False)
    cluster: Text = option(TESTS, "COL", "Rows that are not independent. Also a,b or none.")
    tolerance: NumberText = option(
        TESTS,
        "GAP",
        "The gap that matters: a factor, or absolute as 0.02. Default: 1.25x on the odds; for "
        "--mean, 1.05x.",
    )
    alpha: float = option(TESTS, "P", "The chance of any false alarm in the whole run.", 0.05)
    sided: Text = option(
        TESTS,
        "",
        "Test one side of the observed rate. under fails only what is observed under its promise: "
        "too little coverage, or probabilities and means that are too HIGH. over fails only too "
        "much coverage, or probabilities and means that are too LOW.",
        None,
        ("two", "under", "over"),
    )
    calibration_size: int | None = option(
        TESTS, "N", "Size of the conformal calibration set behind the forecasts."
    )
    ece_bins: int = option(TESTS, "N", "Equal-width bins for ECE and the reliability curve.", 10)
    strict: bool = option(TESTS, "", "Exit 3 if inconclusive or if anything is missing.", False)
    junit: Text = option(OUTPUT, "FILE", "Also write JUnit XML: a test for each model and slice.")
    prometheus: Text = option(OUTPUT, "FILE", "Also write gauges, for the textfile collector.")

    def check(self) -> None:
        super().check()
        require(0 < self.alpha < 1, "alpha", "between 0 and 1, such as 0.05")
        size = self.calibration_size
        require(size is None or 1 <= size <= 10**15, "calibration_size", "a count, 1 or more")
        for name in ("bins", "ece_bins"):
            require(getattr(self, name) >= 1, name, "1 or more")
            Limit.BINS.check(getattr(self, name), flag(name))


def _transform() -> Any:
    text = "Score forecasts and outcomes on this scale."
    return option(FORECAST, "", text, None, ("log1p", "log", "sqrt"))


class AuditOptions(TestOptions):
    transform: Text = _transform()
    discover: bool = option(SLICES, "", "Search the other columns for slices that fail.", False)


class ScoreOptions(InputOptions):
    unused = ("plots", "plot_format", "html", "title")
    transform: Text = _transform()
    out: Text = option(
        OUTPUT,
        "FILE",
        "Where the rows go: .csv, .parquet, .npz, .npy, a folder NAME.parquet/, - for stdout.",
    )


class CompareOptions(TestOptions):
    baseline: Text = option(COMPARISON, "NAME", "The model to beat. Default: the first.")
    score: Text = option(COMPARISON, "NAME", "The score to rank by. Default: the kind's own.")
    margin: NumberText = option(
        COMPARISON, "SHARE", "A score worse by no more than this is no failure.", "1%"
    )
    scale_by: Text = option(
        COMPARISON, "COL", "Divide scores by the baseline's mean in each group, so all count alike."
    )
    transform: Text = _transform()
    leaderboard: Text = option(OUTPUT, "FILE", "Also write the leaderboard alone: .csv or .md.")

    @property
    def margin_share(self) -> float:
        text = self.margin.strip()
        try:
            return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            return math.nan

    def check(self) -> None:
        super().check()
        most = math.inf if self.margin.strip().endswith("%") else 1
        rule = "a percentage such as 2%, a share below 1 such as 0.02, or 0"
        require(0 <= self.margin_share < most, "margin", rule)
        is_table = (self.leaderboard or ".csv").lower().endswith((".csv", ".md"))
        require(is_table, "leaderboard", "a file whose name ends in .csv or .md")


class ConformalOptions(Options):
    n: int = option(CONFORMAL, "N", "How many points the calibration set has.", 9)
    # Text, because the rank is exact in the decimal that was typed.
    alpha: NumberText = option(CONFORMAL, "P", "The share of misses allowed: 0.1 or 10%.", "0.2")
    margin: float = option(CONFORMAL, "GAP", "Find the n that comes this near the target.", 0.02)
    assurance: float = option(CONFORMAL, "P", "How sure to be of meeting --margin.", 0.9)
    simulate: Text = option(
        CONFORMAL,
        "HOW",
        "marginal redraws the calibration set for every trial; conditional freezes it.",
        None,
        ("marginal", "conditional"),
    )
    trials: int | None = option(CONFORMAL, "N", "Test points to simulate. Default: 10,000.")
    seed: int = option(CONFORMAL, "N", "Seeds the simulation and the figures. Default: 0.", 0)

    def check(self) -> None:
        require(1 <= self.n <= MOST_CALIBRATION_POINTS, "n", "a count from 1 to 10,000,000,000")
        require(1e-4 <= self.margin < 1, "margin", "at least 0.0001 and below 1, such as 0.02")
        require(0.5 <= self.assurance <= 0.999999, "assurance", "from 0.5 to 0.999999")
        require(0 <= self.seed < 2**53, "seed", "a whole number, 0 or more, of up to 15 digits")
        if self.trials is not None:
            require(self.trials >= 1, "trials", "1 or more")
            if self.simulate is None:
                raise CalibError("--trials needs --simulate marginal or --simulate conditional.")


class RecalibrateOptions(TestOptions):
    unused = ("junit", "prometheus")
    save: Text = option(OUTPUT, "MAP", "Where the correction goes, as JSON.")
    method: Text = option(
        CORRECTION,
        "NAME",
        "Fit this one, such as additive, ratio or temperature, and not the simplest that works.",
    )
    force: bool = option(CORRECTION, "", "Save the map even if the check finds it harmful.", False)
    holdout: float = option(CORRECTION, "SHARE", "Rows kept back to check the fit on.", 0.3)
    seed: int = option(CORRECTION, "N", "Chooses which rows are kept back.", 0)

    def check(self) -> None:
        super().check()
        require(0 < self.holdout < 1, "holdout", "between 0 and 1, such as 0.3")
        require(0 <= self.seed < 2**32, "seed", "between 0 and 4,294,967,295")


class MonitorOptions(TestOptions):
    strict: bool = option(
        MONITOR, "", "Exit 3 on a large gap that is not yet proved, or on missing rows.", False
    )
    state: Text = option(MONITOR, "FILE", "The evidence so far. The first run makes it.")
    every: Text = option(
        MONITOR,
        "",
        "Read FILE as a log, with a batch for each such period. Default with --date: each date.",
        None,
        ("hour", "day", "week", "month", "quarter", "year"),
    )
    wait: NumberText = option(MONITOR, "TIME", "How long a log's outcomes may take, such as 30d.")
    acknowledge: Many = option(MONITOR, "SLICE", "Clear one slice's alarm. Repeatable.", ())
    reset: bool = option(MONITOR, "", "Clear all alarms and evidence, keeping history.", False)


OPTIONS: dict[str, type[Options]] = {
    "audit": AuditOptions,
    "score": ScoreOptions,
    "compare": CompareOptions,
    "conformal": ConformalOptions,
    "recalibrate": RecalibrateOptions,
    "apply": ScoreOptions,
    "monitor": MonitorOptions,
}


def _read_config(path: str) -> dict[str, Any]:
    """One file may serve every command, so a key need only be some command's option."""
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            stored = tomllib.loads(file.read(1 << 24))
    except OSError as error:
        raise CalibError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise CalibError(f"The config file {path} is not valid TOML: {error}.") from None
    known = {name for own in OPTIONS.values() for name in own.offered()} - {"config"}
    for key in stored:
        if key.replace("-", "_") not in known:
            hint = suggestion(key, sorted(known), "keys")
            raise CalibError(f"{path}: there is no option {quoted(key)}. {hint}")
    return {key.replace("-", "_"): value for key, value in stored.items()}


def _coerce(spec: Field[Any], value: Any) -> Any:
    """A keyword or config value, as the type that the flag would give."""
    if spec.type is Any:
        return value
    if spec.type is bool:
        require(value in (True, False), spec.name, "true or false")
        return bool(value)
    if spec.type == Many:
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        return tuple(map(_as_text, value if _is_list(value) else [value]))
    if spec.type in (str, Text, NumberText):
        text, choices = _as_text(value), spec.metadata["choices"]
        require(not choices or text in choices, spec.name, f"one of {listing(map(repr, choices))}")
        require("\0" not in text and text != "", spec.name, "some text")
        return text
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if spec.type in (int, int | None):
        require(number.is_integer(), spec.name, f"a whole number, not {quoted(value)}")
        return int(number)
    require(math.isfinite(number), spec.name, f"a number, not {quoted(value)}")
    return number


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if _is_list(value) else str(value)
