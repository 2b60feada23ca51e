"""Finding a column by the name that users type."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from unicodedata import normalize

from calib_cli.errors import CalibError, listing, quoted, suggestion

_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__")
_LEVEL = r"'[^']*'|[\d.]+"
_TUPLE = re.compile(rf"\((?:{_LEVEL})(?:, (?:{_LEVEL}))+\)")


def fold_name(name: str) -> str:
    """Letter case, padding and spaces for underscores make no difference to a name."""
    return "_".join(normalize("NFC", name).casefold().split())


def is_row_index(name: str) -> bool:
    """Whether a column is the nameless row index that pandas and R save."""
    return bool(_INDEX.fullmatch(name))


def flat_name(name: object) -> str:
    """The levels of a stacked header, joined as they are for a CSV file.

    pandas has them as a tuple, and saves that tuple's text in Parquet.
    """
    if isinstance(name, str) and _TUPLE.fullmatch(name):
        name = tuple(level.strip("'") for level in re.findall(_LEVEL, name))
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


class Names:
    """A table's column names. `place` is what error messages call the table."""

    def __init__(self, names: Iterable[str], place: str) -> None:
        self.place = place
        self._counts = Counter(names)
        self._by_folded: dict[str, list[str]] = {}
        for name in self._counts:
            self._by_folded.setdefault(fold_name(name), []).append(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __contains__(self, name: object) -> bool:
        return name in self._counts

    def without(self, hidden: Container[str | None]) -> "Names":
        return Names((name for name in self._counts.elements() if name not in hidden), self.place)

    def find(self, typed: str) -> str | None:
        found = [typed] if typed in self._counts else self._by_folded.get(fold_name(typed), [])
        if len(found) > 1 or (found and self._counts[found[0]] > 1):
            raise CalibError(
                f"{self.place} has more than one column named {quoted(typed)} "
                f"({listing(map(quoted, found))}). Rename one of them."
            )
        return found[0] if found else None

    def first(self, usual: Iterable[str]) -> str | None:
        return next(filter(None, map(self.find, usual)), None)

    def require(self, typed: str, option: str) -> str:
        found = self.find(typed)
        if found is None:
            hint = suggestion(typed, self, "columns")
            raise CalibError(
                f"{self.place} has no column {quoted(typed)}, named by {option}. {hint}"
            )
        return found

    def several(self, typed: str, option: str) -> list[str]:
        """The columns in a comma-separated list, unless the whole text names one column."""
        if found := self.find(typed):
            return [found]
        return list(dict.fromkeys(self.require(name, option) for name in typed.split(",")))


def member_column(names: Names) -> str | None:
    """The column that numbers an ensemble's members. GRIB's name for it is too plain alone."""
    usual = "member", "realization", "realisation", "ensemble_member", "ensemble"
    return names.first((*usual, *(["number"] if names.first(["step", "valid_time"]) else [])))
