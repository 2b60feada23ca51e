"""Named arrays that add up, within a part of the rows and between parts."""

from typing import Self, TypeVar

from calib_cli.maths.arrays import Floats

Name = TypeVar("Name")


class NamedSums(dict[Name, Floats]):
    def add(self, key: Name, sums: Floats) -> None:
        if key in self:
            self[key] += sums
        else:
            self[key] = sums

    def merge(self, other: Self) -> None:
        for key, sums in other.items():
            self.add(key, sums)
