"""CSV as people save it gives the clean file's result, or a message that settles the doubt."""

import re
from functools import cache

import pandas as pd
import pytest

from calib_cli.io.formats.csv import blocks as csv_blocks
from tests.support.reading import KINDS, assert_same, metric, models, refusal, sample

SLICES = {"group": "region", "feature": "day", "bins": 2}
NOTE = 'said "no",\nthen; left\r\n\nearly'


def gappy(kind):
    """The third row lacks its last number."""
    frame, options = sample(kind)
    floats = frame.select_dtypes(float).columns
    frame.loc[2, floats[-1] if len(floats) else "y"] = None
    return frame, options


@cache
def clean(kind):
    frame, options = gappy(kind)
    return models(frame, **options, **SLICES)


def text(frame, **settings):
    return frame.to_csv(index=False, **{"lineterminator": "\n", **settings})


def dated(*spellings):
    def write(frame):
        days = enumerate(pd.to_datetime(frame.day))
        return text(frame.assign(day=[f"{day:{spellings[i % len(spellings)]}}" for i, day in days]))

    return write


def in_percent(frame):
    floats = frame.select_dtypes(float)
    return text(frame.assign(**floats.map(lambda x: f"{100 * x:.3f}%", na_action="ignore")))


def in_words(yes, no):
    def write(frame):
        flags = [name for name in ("y", "event") if name in frame and {*frame[name]} == {0, 1}]
        return text(frame.assign(**{name: frame[name].map({1: yes, 0: no}) for name in flags}))

    return write


def titled(frame):
    pad = "," * (frame.shape[1] - 1)
    return f"Forecasts for 2026{pad}\nModel,target{pad[1:]}\n{pad}\n\n{text(frame)}"


def with_blanks(frame):
    lines = [line + ",," for line in text(frame).splitlines()]
    blank = "," * (frame.shape[1] + 1)
    return "\n".join([*lines[:5], "", blank, *lines[5:], blank, "", ""])


VARIANTS = {
    "semicolons": lambda f: text(f, sep=";", decimal=","),
    "tabs": lambda f: text(f, sep="\t"),
    "bom": lambda f: text(f).encode("utf-8-sig"),
    "utf-16": lambda f: text(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf": lambda f: text(f, lineterminator="\r\n"),
    "titles": titled,
    "blanks": with_blanks,
    "headers": lambda f: text(f.rename(columns=lambda name: f" {name[0].upper()}{name[1:]} ")),
    "line-breaks": lambda f: text(f.assign(note=NOTE)),
    "NA": lambda f: text(f, na_rep="NA"),
    "NaN": lambda f: text(f, na_rep="NaN"),
    "#N/A": lambda f: text(f, na_rep="#N/A"),
    "percent": in_percent,
    "dates": dated("%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d", "%Y-%m-%dT00:00:00Z"),
}
RARER = {
    "TRUE": in_words("TRUE", "FALSE"),
    "yes": in_words("yes", "No"),
    "savetxt": lambda f: text(f.astype({"y": float}), float_format="%.18e"),
    "cr": lambda f: text(f, lineterminator="\r"),
    "bars": lambda f: text(f, sep="|"),
    "all-quoted": lambda f: text(f, quoting=1),
    "quoted-commas": lambda f: text(f, decimal=","),
    "spaces": lambda f: text(f.assign(note="a,b")).replace(",", ", ").replace("a, b", "a,b"),
    "sep-line": lambda f: "sep=;\n" + text(f, sep=";"),
    "no-last-newline": lambda f: text(f).rstrip(),
    "row-index": lambda f: f.to_csv(),
    "inches": lambda f: text(f.assign(note="5in")).replace("5in", '5"', 7),
    "note-without-header": lambda f: re.sub(
        r"(?m),\n(?=.*,5,$)", ",see\n", with_blanks(f), count=1
    ),
    "day-first": dated("%d/%m/%Y"),
    "dotted": dated("%d.%m.%Y", "%d-%b-%y", "%a, %d %B %Y 12:00 AM"),
}


def written(tmp_path, content):
    path = tmp_path / "f.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(
    ("kind", "variant"),
    [(kind, name) for kind in KINDS for name in VARIANTS]
    + [("binary", name) for name in RARER]
    + [("survival", "TRUE"), ("survival", "yes"), ("set", "bars")],
)
def test_variant_gives_the_clean_result(tmp_path, kind, variant):
    frame, options = gappy(kind)
    path = written(tmp_path, (VARIANTS | RARER)[variant](frame))
    assert_same(models(path, **options, **SLICES), clean(kind))


@pytest.mark.parametrize("size", [7, 150])
@pytest.mark.parametrize("variant", ["line-breaks", "utf-16", "titles", "blanks", "cr", "inches"])
def test_blocks_may_be_cut_anywhere(tmp_path, monkeypatch, variant, size):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", size)
    path = written(tmp_path, (VARIANTS | RARER)[variant](gappy("binary")[0]))
    assert_same(models(path, **SLICES), clean("binary"))


def test_group_values_stay_as_typed(tmp_path):
    (model,) = models(written(tmp_path, text(sample("binary")[0])), group="region")
    sizes = {group["where"]["region"]: group["n"] for group in model["groups"]}
    assert sizes == {"007": 15, "7": 15, "NA": 15, "Zürich": 15}


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_broken_or_ambiguous_is_named(tmp_path, kind):
    frame, options = gappy(kind)
    options |= SLICES
    lines = text(frame).splitlines()
    for row, words in (
        (lines[9] + ",1", "cells"),
        (lines[9].rpartition(",")[0], "cells"),
        (',"'.join(lines[9].rsplit(",", 1)), "quote"),
    ):
        path = written(tmp_path, "\n".join([*lines[:9], row, *lines[10:]]))
        refusal(path, "f.csv, line 10", words, **options)

    path = written(tmp_path, text(frame).encode("cp1252"))
    refusal(path, "--encoding", **options)
    assert_same(models(path, **options, encoding="cp1252"), clean(kind))

    path = written(tmp_path, dated("%d/%m/%Y")(frame[:12]))
    refusal(path, "01/03/2026", "--date-order dmy", "--date-order mdy", **options)

    path = written(tmp_path, text(frame.assign(w="1,234"), sep=";", decimal=","))
    if kind == "set":  # The only kind with no other number to prove the mark.
        refusal(path, "1,234", "--decimal", **options, weight="w")
    else:
        assert_same(models(path, **options, weight="w")[0]["rows"], clean(kind)[0]["rows"])


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_thousands_or_decimals(tmp_path, separator):
    frame = pd.DataFrame({"y": ["1,234", "2"], "lower": ["1", "1"], "upper": ["2,001", "3"]})
    path = written(tmp_path, text(frame, sep=separator))
    assert refusal(path, "thousands").choices == ("--decimal .", "--decimal ,")
    for mark, width in ((".", 1001), (",", 1.5005)):
        assert metric(models(path, decimal=mark)[0], "mean_width") == pytest.approx(width)


@pytest.mark.parametrize(
    "content",
    [
        'y,lower,upper\n5,"1,000.5","2,001"\n',
        "y;lower;upper\n5;1.000,5;2.001\n",
        "y;lower;upper\n5;1 000,5;2\u00a0001\n",
        "y,lower,upper\n5,−1.0005E+3,+0\n",
    ],
)
def test_other_cells_prove_the_decimal_mark(tmp_path, content):
    assert metric(models(written(tmp_path, content))[0], "mean_width") == 1000.5


@pytest.mark.parametrize(("spelling", "order"), [("%d/%m/%Y", "dmy"), ("%m.%d.%Y", "mdy")])
def test_date_order_settles_it(tmp_path, spelling, order):
    frame = sample("binary")[0][:12]
    path = written(tmp_path, dated(spelling)(frame))
    assert_same(models(path, **SLICES, date_order=order), models(frame, **SLICES))


@pytest.mark.parametrize("size", [16, 1 << 20])
def test_lines_are_counted_through_titles_blanks_and_breaks(tmp_path, monkeypatch, size):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", size)
    path = written(tmp_path, 'Title\n\ny,p,note\n1,0.5,"a\nb"\n\n0,0.5,c\n1,high,d\n')
    refusal(path, "f.csv, line 8", "'high'")


def test_two_open_quotes_do_not_swallow_the_rows_between(tmp_path):
    path = written(tmp_path, 'y,p,note\n1,0.5,"a\n0,0.5,b\n1,0.5,"c\n0,0.5,d\n')
    refusal(path, "line 2", "quote")


def test_a_row_with_numbers_is_not_the_header_of_unknown_names(tmp_path):
    path = written(tmp_path, "what,v,w\nvisits,1,0.5\ncalls,0,0.2\n")
    refusal(path, "what, v, w", observed="visits")


@pytest.mark.parametrize(
    "save",
    [
        str,
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
    ],
    ids=["plain", "trailing separator", "decimal comma"],
)
def test_a_row_with_a_name_is_not_the_header_of_numbered_columns(tmp_path, save):
    text = ",0,1,2\nann,0.5,1.5,1.1\nbob,0.2,0.9,2.2\ncy,0.1,0.7,0.3\n"
    path = written(tmp_path, save(text))
    assert models(path, samples="0,1", observed="2")[0]["rows"]["used"] == 3


def test_a_row_of_known_words_is_not_the_header(tmp_path):
    path = written(tmp_path, "y,q0.1,q0.9,a,b\n1,0,2,mean,target\n3,0,2,p,label\n")
    assert models(path)[0]["rows"]["used"] == 2
