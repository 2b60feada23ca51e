"""The words and tables of each report: one `layout(report, most_rows)` for each."""
