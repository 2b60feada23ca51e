"""A look at the files' rows, before it is known how to read them."""

from collections.abc import Sequence
from dataclasses import dataclass

from calib_cli.binding.producers import OUTCOME_NAMES
from calib_cli.errors import Limit
from calib_cli.options import InputOptions
from calib_cli.sources.cells import distinct_text
from calib_cli.sources.csv_file import Roles
from calib_cli.sources.labels import crossed, in_natural_order, values_of
from calib_cli.sources.rows import Rows, unique
from calib_cli.sources.source import Source
from calib_cli.sources.where import Clause, keep_matching

_MOST_VALUES = 1000


@dataclass(frozen=True, repr=False, eq=False)
class FilePeek:
    source: Source
    truth: Source | None
    clauses: Sequence[Clause]
    options: InputOptions

    def values(self, columns: Sequence[str]) -> list[tuple[str, ...]]:
        return _combinations(self._rows(columns), columns)

    def repeats(self, column: str) -> bool:
        head = self._rows([column]).head([column], 4 * Limit.DRAWS.most)
        return bool(head and len(distinct_text(head.column(0))) < len(head))

    def outcomes(self) -> list[str]:
        source, typed = self.truth or self.source, self.options.observed
        name = source.names.first([typed] if typed else OUTCOME_NAMES["observed"])
        if not name or source.types[name].num_fields:
            return []
        rows = self.truth.read([name], Roles(labels=[name])) if self.truth else self._rows([name])
        return [value for (value,) in _combinations(rows, [name]) if value]

    def _rows(self, columns: Sequence[str]) -> Rows:
        clauses = [clause for clause in self.clauses if clause.column in self.source.names]
        columns = unique([*columns, *(clause.column for clause in clauses)])
        rows = self.source.read(columns, Roles(labels=columns))
        return keep_matching(rows, clauses, self.options.date_order)


def _combinations(rows: Rows, columns: Sequence[str]) -> list[tuple[str, ...]]:
    seen: set[str] = set()
    for batch in rows.batches(columns):
        seen.update(crossed(batch, columns).present().to_pylist())
        if len(seen) > _MOST_VALUES:
            break
    return [tuple(value or "" for value in values_of(label)) for label in in_natural_order(seen)]
