"""Draws from the forecast distribution: the outcome should look like one more of them."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import Limit, quoted
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Claim, Claims, Mean, Role, Shape, Shares, States
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.base import Kind, Used, Whole
from calib_cli.kinds.columns import Columns, holds_lists, list_numbers, padded
from calib_cli.kinds.corrections.base import Correction
from calib_cli.kinds.corrections.places import Place
from calib_cli.kinds.faults import Evidence, Fault, spread_fault
from calib_cli.kinds.picks import DOUBT, Contents, Header, Picks
from calib_cli.kinds.pit import memberships, pit_curves, pit_metrics, pit_shares
from calib_cli.kinds.readouts import curve_of
from calib_cli.maths.arrays import Flags, Floats
from calib_cli.maths.ensembles import rank_and_crps
from calib_cli.report.audit import Display
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.sources.cells import row_error

_NUMBERED = re.compile(r"(?i)((?:draw|sample|member|sim|ens)s?[ _.-]?)\d+")
_FEWEST_DRAWS = 3
_MOST_RANKS = 101
_RANK = "rank"


class Samples(Kind[Floats]):
    name = "samples"
    forecast_options = ("samples",)
    features = ("@prediction", "@width")
    fixed_labels = False
    score = "crps"
    corrections = ("shift-spread",)
    display = Display("coverage", {"mean PIT": "pit_mean", "CRPS": "crps"}, "mean_spread")

    def __init__(self, picks: Picks, contents: Contents) -> None:
        self.observe_numbers(picks)
        pick = picks.columns["samples"]
        self._name = pick.names[0]
        self._wide = (
            None if holds_lists(pick, picks, contents) else Columns.of(pick, picks, contents)
        )
        self.needs_survey = self._wide is None

    @classmethod
    def guess(cls, header: Header) -> Iterator[dict[str, Any]]:
        found = filter(None, (_NUMBERED.fullmatch(name.strip()) for name in header.names))
        stems = Counter(match[1].lower() for match in found)
        for stem, count in stems.items():
            if count > 1:
                doubt = "so few columns may not be draws" if count < _FEWEST_DRAWS else ""
                yield {"samples": f"{stem}*", DOUBT: doubt}
        if (column := header.names.first(["draws", "samples"])) and header.is_nested(column):
            yield {"samples": column}

    def read(self, batch: pa.RecordBatch) -> tuple[Floats, Flags | None]:
        """NaN marks an absent draw: forecasts may have different numbers of them."""
        if self._wide:
            draws = self._wide.read(batch)
        else:
            found, values = list_numbers(batch, self._name)
            most = int(found.lengths.max(initial=1))
            Limit.DRAWS.check(most, f"Column {quoted(self._name)}")
            draws = padded(found, values, most)
        if np.isfinite(draws).all():
            return draws, None
        if (infinite := np.isinf(draws).any(axis=0)).any():
            raise row_error(
                batch,
                int(infinite.argmax()),
                "a draw is infinite, so it cannot be scored. Leave it blank.",
            )
        return draws, np.isnan(draws).all(axis=0)  # type: ignore[return-value]

    def survey(self, rows: Used[Floats]) -> Iterator[Surveyed]:
        draws = rows.forecast
        absent = np.isnan(draws).sum(axis=0) if np.isnan(draws.min()) else np.zeros(1)
        yield Surveyed("draws", len(draws) - np.array([absent.min(), absent.max()], float))

    def prepare(self, survey: Survey, curve_bins: int) -> None:
        fewest = most = len(self._wide or ())
        if "draws" in survey.sketches:
            fewest, most = survey.points("draws")[0][[0, -1]].astype(int).tolist()
        if fewest < _FEWEST_DRAWS:
            self.obstacle = f"forecasts of under {_FEWEST_DRAWS} draws cannot show their spread"
        ranks = [Claim("", 1 / (most + 1), Role.SHOWN, tag=(_RANK,))] * (most + 1)
        self._ranks = (
            Claims(_RANK, ranks, overall_only=True) if fewest == most < _MOST_RANKS else None
        )

    def assess(self, rows: Used[Floats]) -> Iterator[Shape]:
        count, below, equal, crps, crps_fair, spread = rank_and_crps(rows.forecast, rows.outcome)
        start, end = below / (count + 1), (below + equal + 1) / (count + 1)
        yield pit_shares(start, end)
        yield Mean("crps", crps)
        yield Mean("crps_fair", crps_fair)
        yield Mean("pit_mean", (start + end) / 2, "pit")
        yield Mean("mean_spread", spread, "spread")
        if self._ranks:
            size = len(self._ranks.claims)
            shared = memberships(np.arange(1, size) / size, start, end) if equal.any() else None
            yield Shares(self._ranks, States(below, size) if shared is None else shared)

    def feature(self, name: str, forecast: Floats) -> Floats:
        found: Floats = (np.nanstd if name == "@width" else np.nanmean)(forecast, axis=0)
        return found

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        return pit_metrics(measured)

    def curves(self, whole: Whole) -> dict[str, Curve]:
        curves, measured = pit_curves(whole), whole.measured
        if ranks := measured.find(_RANK):
            curves["rank_histogram"] = curve_of(
                measured,
                ranks,
                "histogram",
                *("Rank histogram", "Draws below the outcome", "Share of outcomes"),
                n=(measured.rates.rate[ranks, 0] * measured.n[0]).round(6),
                edges=np.arange(len(ranks) + 1) - 0.5,
                reading=curves["pit_histogram"].reading,
            )
        return curves

    def correction(self, method: str, level: str | None) -> Correction:
        from calib_cli.kinds.corrections.spreads import OfDraws

        return OfDraws([Place.of(self._wide) if self._wide else Place([self._name], self._draws)])

    def _draws(self, batch: pa.RecordBatch) -> Floats:
        return self.read(batch)[0]

    def diagnose(self, evidence: Evidence) -> Fault:
        return spread_fault(evidence)
