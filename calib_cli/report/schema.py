"""The JSON Schema of the reports: one file in `schemas/` for each, and one of shared parts."""

import json
from importlib.resources import files
from typing import Any


def report_schema() -> dict[str, Any]:
    found = sorted(files(__package__).joinpath("schemas").iterdir(), key=lambda file: file.name)
    reports = {file.name.removesuffix(".json"): json.loads(file.read_bytes()) for file in found}
    shared = reports.pop("shared")
    for report in reports.values():
        report.pop("$schema", None)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The reports of calib",
        "description": "`command` tells them apart. Later versions may add keys.",
        "oneOf": [{"$ref": f"#/$defs/{name}"} for name in reports],
        "$defs": reports | shared,
    }
