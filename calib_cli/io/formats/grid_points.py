"""The points of a weather model's grid that are nearest to some stations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from calib_cli.errors import CalibError
from calib_cli.io.names import Names
from calib_cli.maths.arrays import Array, Floats, Integers

STATION = "@station"
"""The dimension that takes the place of the grid's two."""


def coordinates_of(names: Names) -> list[str] | None:
    """The names of the latitude and the longitude."""
    latitude, longitude = names.first(["latitude", "lat"]), names.first(["longitude", "lon"])
    return [latitude, longitude] if latitude and longitude else None


class GridPoints(NamedTuple):
    coordinates: dict[str, Array]
    """The stations' own latitudes and longitudes, and perhaps their names."""
    box: dict[str, slice]
    """The part of the grid that holds them."""
    positions: dict[str, Integers]
    """Along each dimension of the box."""
    outside: int
    """How many stations the grid does not reach."""

    @classmethod
    def nearest(cls, latitude: Any, longitude: Any, stations: Mapping[str, Array]) -> "GridPoints":
        """The grid's coordinates are xarray arrays, of one dimension each or of both."""
        from scipy.spatial import KDTree

        latitude = latitude.broadcast_like(longitude).transpose(*latitude.dims, ...)
        longitude = longitude.broadcast_like(latitude).transpose(*latitude.dims)
        grid = _on_sphere(latitude.values, longitude.values)
        if not np.isfinite(grid).all():
            raise CalibError("The grid has missing coordinates. Select the stations first.")
        tree = KDTree(grid.reshape(-1, 3), balanced_tree=False)
        distance, flat = tree.query(_on_sphere(*[*stations.values()][:2]))
        at = np.unravel_index(flat, latitude.shape)
        # No place within a cell is further than half its diagonal from a corner.
        diagonal = np.linalg.norm(grid[at] - grid[abs(at[0] - 1), abs(at[1] - 1)], axis=-1)
        if not (inside := distance <= 0.6 * diagonal).any():
            raise CalibError("No station of --truth lies within the grid. Check its coordinates.")
        along = {dim: own[inside] for dim, own in zip(latitude.dims, at, strict=True)}
        return cls(
            coordinates={name: values[inside] for name, values in stations.items()},
            box={dim: slice(own.min(), own.max() + 1) for dim, own in along.items()},
            positions={dim: own - own.min() for dim, own in along.items()},
            outside=int((~inside).sum()),
        )

    def pick(self, variable: Any, stations: slice) -> Any:
        """From an xarray variable of the box. A file gives a whole box far sooner than points."""
        from xarray import Variable

        at = {dim: Variable(STATION, own[stations]) for dim, own in self.positions.items()}
        return variable.load().isel(at, missing_dims="ignore")

    def notice(self) -> str:
        outside = f" Outside the grid, and left out: {self.outside:,}." * bool(self.outside)
        places = [*zip(*self.positions.values(), strict=True)]
        shared = " Some share a point." * (len(set(places)) < len(places))
        return (
            f"Each station is given the forecast of its nearest grid point.{shared}{outside} A"
            " station may differ from its point, which a --group of the stations would show."
        )


def _on_sphere(latitude: Array, longitude: Array) -> Floats:
    north, east = (np.radians(own, dtype=np.float64) for own in (latitude, longitude))
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-1)
