"""What was written, and where."""

from collections.abc import Iterator

from calib_cli.errors import listing
from calib_cli.render.document import Block, Headline, Paragraph
from calib_cli.render.layouts.common import reading_line, rows_text
from calib_cli.report.text import counted
from calib_cli.report.written import Written


def layout(report: Written, most_rows: int) -> Iterator[Block]:
    yield Headline(
        f"Wrote {counted(report.rows, 'row')} to {report.out}, with {listing(report.columns)}"
    )
    yield reading_line(report.run, None)
    for name, count in list(report.counts.items())[:most_rows]:
        yield Paragraph(f"{name}: {rows_text(count)}" if name else rows_text(count), muted=True)
