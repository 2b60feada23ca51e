"""The promise of an interval or a set: one level, a level for each row, or none at all."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.inference.bands import Bands, bands
from calib_cli.inference.shapes import Claim, Claims, Shares
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.columns import as_typed, missing
from calib_cli.kinds.levels import parse_level
from calib_cli.kinds.picks import Contents, Picks
from calib_cli.maths.arrays import Flags, Floats
from calib_cli.sources.cells import numbers, refuse

_NO_LEVEL = (
    "no level was given, so groups are tested only against the overall coverage. "
    "Give the promised coverage, such as --level 0.9"
)


class Coverage(NamedTuple):
    claims: Claims
    bands: Bands | None = None

    def shares(self, hits: Flags, ties: Flags | None, level: Floats | None) -> Shares:
        if self.bands is None or level is None:
            return Shares(self.claims, hits, ties)
        return Shares(self.claims, hits, ties, level, band=self.bands.of(level))


class Promise:
    def __init__(self, level: float | None, picks: Picks, contents: Contents) -> None:
        """Without a `level` from the columns' names, it is for --level to give."""
        self._column = (
            picks.columns["level"].name if level is None and "level" in picks.columns else None
        )
        if level is None and not self._column and "level" in picks.options:
            level = parse_level(picks.options["level"])
        self.level = math.nan if level is None else level
        self.obstacle = "" if level or self._column else _NO_LEVEL

    @property
    def is_fixed(self) -> bool:
        return not math.isnan(self.level)

    def read(self, batch: pa.RecordBatch) -> tuple[Floats | None, Flags | None]:
        if self._column is None:
            return None, None
        level = as_typed(numbers(batch, self._column))
        bad = (level <= 0) | (level == 1) | (level >= 100)
        refuse(batch, self._column, bad, "is not a level. Use 0.9 or 90 for 90%")
        return np.where(level > 1, level / 100, level), missing(level)

    def survey(
        self, level: Floats | None, hits: Callable[[], Flags], weight: Floats | None
    ) -> Iterator[Surveyed]:
        if level is not None:
            yield Surveyed("level", level)
        elif self.obstacle:
            yield Surveyed("level", hits().astype(np.float64), weight)

    def typical(self, survey: Survey) -> float:
        """The level; the mean of many; or, without one, the overall coverage."""
        return self.level if self.is_fixed else survey.mean("level")

    def claims(self, claim: Claim, survey: Survey) -> Coverage:
        if not self.is_fixed:
            against = "overall" if self.obstacle else "promised"
            claim = claim._replace(says=f"{claim.says} against {{promised}} {against}")
        if self._column:
            banded = bands(claim, "the level", survey, "level", rounded=False)
            return Coverage(banded.claims, banded)
        claim = claim._replace(promised=self.typical(survey), relative=bool(self.obstacle))
        return Coverage(Claims(claim.text, [claim]))
