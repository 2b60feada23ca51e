"""--leaderboard: a comparison's ranking alone, for a spreadsheet or a website."""

import io
from typing import Any

from calib_cli.render.document import Paragraph
from calib_cli.render.layouts.compare import public_leaderboard
from calib_cli.render.layouts.compare_findings import winner
from calib_cli.render.markdown import markdown
from calib_cli.render.spreadsheet import write_csv
from calib_cli.report.base import Report
from calib_cli.report.compare import CompareReport


def leaderboard(report: Report, path: str) -> str:
    assert isinstance(report, CompareReport)
    if path.lower().endswith(".md"):
        return markdown([*public_leaderboard(report), Paragraph(winner(report))])
    rows, text = [_row(report, entry) for entry in report.leaderboard], io.StringIO()
    write_csv(lambda: rows, text)
    return text.getvalue()


def _row(report: CompareReport, entry: dict[str, Any]) -> dict[str, Any]:
    first = "rank", "model", "relative_skill", "relative_skill_low", "relative_skill_high"
    names = {"score": report.score + report.scale_text, "verdict": "calibration"}
    row = {key: entry[key] for key in (*first, "score")} | entry
    parts: dict[str, float] = row.pop("parts")
    return {names.get(key, key): value for key, value in row.items()} | parts
