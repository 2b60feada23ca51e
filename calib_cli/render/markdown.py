"""A document as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from calib_cli.render.document import Block, Column, Command, Heading, Headline, Table
from calib_cli.text import printable

MOST_ROWS = 100
# Markup, and what would start a link or a mention. An underscore inside a word is harmless.
_MARKUP = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"


def _text(text: str) -> str:
    if re.fullmatch(r"[-+]?[\d.,]+%?", text):
        return text
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)


def _block(block: Block) -> str:
    match block:
        case Table() if any(block.remarks):
            remarked = [[*row, own] for row, own in zip(block.rows, block.remarks, strict=True)]
            return _block(Table([*block.columns, Column("note", False)], remarked))
        case Table():
            rule = ["---:" if column.numeric else ":---" for column in block.columns]
            header = [_text(column.header) for column in block.columns]
            rows = [header, rule, *([_text(cell) for cell in row] for row in block.rows)]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
        case Command():
            return "    " + printable(block.text)
        case Headline(status=str(status)):
            return f"**{status.upper()}** {_text(block.text)}"
        case Heading():
            return f"### {_text(block.text)}"
    return _text(block.text)
