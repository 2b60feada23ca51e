"""Any report as one page that needs no other file and no network."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from calib_cli.errors import listing
from calib_cli.render.document import (
    FigureSlot,
    Headline,
    Item,
    Paragraph,
    Section,
    page_items,
    report_name,
)
from calib_cli.render.figures.page import PageFigure, page_figures
from calib_cli.report.audit import AuditReport
from calib_cli.report.base import Report
from calib_cli.report.invocation import Placeholder
from calib_cli.text import counted, printable

MOST_ROWS = 1000
_TITLES = {
    "audit": "Calibration audit",
    "compare": "Model comparison",
    "conformal": "Conformal guarantee",
    "monitor": "Calibration monitor",
    "recalibrate": "Recalibration",
}


class Gallery(NamedTuple):
    figures: list[PageFigure]


def page(report: Report, title: str | None = None) -> str:
    """`templates/<name>.html` if the report has one, or else `templates/page.html`."""
    name, items = report_name(report), page_items(report, MOST_ROWS)
    figures, left_out = page_figures(report)
    if report.notices:
        items.append(Section("Notes", list(map(Paragraph, report.notices)), anchor="notes"))
    # The sections that start folded are for look-up, and close the page.
    items.sort(key=lambda own: isinstance(own, Section) and not (own.open or own.status))
    placed = list(_with_figures(items, figures))
    if more := left_out + len(figures):
        placed.append(
            Paragraph(f"{counted(more, 'more figure')} left out. --plots DIR writes all.", True)
        )
    verdicts = (own.status for own in items if isinstance(own, Headline) and own.status)
    template = _templates().select_template([f"{name}.html", "page.html"])
    return template.render(
        title=title or _title(report, name),
        verdict=next(verdicts, None),
        report=report,
        items=[_anchored(item, number) for number, item in enumerate(placed)],
    )


def _title(report: Report, name: str) -> str:
    files = [own for own in report.invocation.files if not isinstance(own, Placeholder)]
    names = [os.path.basename(own.partition("?")[0].rstrip("/")) or own for own in files]
    subject = listing(("stdin" if own == "-" else own for own in names), 2)
    if isinstance(report, AuditReport) and len(report.models) == 1 and report.models[0].name:
        subject = " in ".join(filter(None, [report.models[0].name, subject]))
    return _TITLES.get(name, name) + (f" of {subject}" if subject else "")


def _with_figures(items: Iterable[Item], figures: list[PageFigure]) -> Iterator[Any]:
    """The items with figures in their places. Each figure that is placed leaves the list."""
    for item in items:
        if isinstance(item, FigureSlot):
            if taken := [figure for figure in figures if _belongs(figure, item)][: item.most]:
                figures[:] = [figure for figure in figures if figure not in taken]
                yield Gallery(taken)
        elif isinstance(item, Section):
            if inner := list(_with_figures(item.items, figures)):
                yield item._replace(items=inner)
        else:
            yield item


def _belongs(figure: PageFigure, place: FigureSlot) -> bool:
    return place.every or (
        figure.model == place.model
        and place.table in (None, figure.table)
        and (figure.condition is not None or not place.failing)
    )


def _anchored(item: Any, number: int) -> Any:
    is_bare = isinstance(item, Section) and not item.anchor
    return item._replace(anchor=f"part-{number}") if is_bare else item


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("calib_cli.render"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.tests["section"] = lambda block: isinstance(block, Section)
    templates.tests["part"] = lambda block: isinstance(block, Section | Gallery)
    return templates


def _shown(value: Any) -> Any:
    is_plain_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable(value) if is_plain_text else value
