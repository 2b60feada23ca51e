"""Every row of a CSV file counts once, and nothing else does."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import calib_cli
from calib_cli.execution.workspace import Workspace
from calib_cli.io.formats.base import Roles
from calib_cli.io.formats.csv import blocks
from calib_cli.io.source import Source
from calib_cli.options import InputOptions
from tests.io.formats import fuzz_csv
from tests.support.reading import assert_same, metric, models, refusal, report

RNG = np.random.default_rng(1)
Y = RNG.normal(50, 10, 12).round(1)
FRAME = pd.DataFrame(
    {
        "item": [f"s{i}" for i in range(12)],
        "y": Y,
        "lower": (Y + RNG.normal(-5, 5, 12)).round(1),
        "upper": (Y + RNG.normal(15, 3, 12)).round(1),
    }
)
NUMBERS = FRAME.drop(columns="item")


@pytest.fixture(params=[1 << 20, 60], ids=["one-block", "many-blocks"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)

    def written(text):
        (tmp_path / "f.csv").write_bytes(text.encode())
        return tmp_path / "f.csv"

    return written


def text(frame=FRAME, **settings):
    return frame.to_csv(index=False, lineterminator="\n", **settings)


def row(label, values, places=1):
    return ",".join([label, *(f"{value:.{places}f}" for value in values)]) + "\n"


def assert_clean(path):
    assert_same(models(path), models(FRAME))


def used(path, **options):
    return models(path, **options)[0]["rows"]["used"]


def items(path):
    return {group["where"]["item"] for group in models(path, group="item")[0]["groups"]}


def subtotalled():
    halves = (text(h, header=False) + row("A Total", h.sum()[1:]) for h in (FRAME[:6], FRAME[6:]))
    return text(FRAME[:0]) + "".join(halves) + row("Grand Total", NUMBERS.sum())


TOTALS = {
    "total": text() + row("Total", NUMBERS.sum()),
    "rounded": text() + row("TOTAL:", NUMBERS.sum() + 0.1),
    "no-label": text() + row("", NUMBERS.sum()),
    "unknown-label": text() + row("Yhteensä", NUMBERS.sum()),
    "numbers-only": text(NUMBERS) + row("", NUMBERS.sum())[1:],
    "average": text() + row("Average", NUMBERS.mean(), 2),
    "both": text() + ",,,\n" + row("Sum", NUMBERS.sum()) + row("Mean", NUMBERS.mean(), 3) + ",,,\n",
    "commas": (text() + row("Summe", NUMBERS.sum())).replace(",", ";").replace(".", ","),
    "one-model": text(FRAME.assign(run="a")) + row("Total", NUMBERS.sum())[:-1] + ",a\n",
    "subtotals": subtotalled(),
}


@pytest.mark.parametrize("name", TOTALS)
def test_totals_are_left_out(write, name):
    assert_clean(write(TOTALS[name]))


def test_a_total_of_counts_beside_weighted_rates_is_left_out(write):
    grades = (
        "grade,pd,obligors,defaults,rate\nA,0.01,900,9,0.01\nB,0.05,300,12,0.04\nC,0.2,50,9,0.18\n"
    )
    assert used(write(grades + "Total,0.0272,1250,30,0.024\n")) == 1250


def test_forecasts_that_resemble_totals_are_kept(write):
    aggregate = text() + row("Total", [Y.sum(), Y.sum() - 20, Y.sum() + 20])
    assert used(write(aggregate)) == 13
    assert used(write(text() + row("s12", [900, 800, 1000]))) == 13
    by_day = "".join(f"{d},a,1,0,2\n{d},b,2,1,3\n{d},Total,3,1,5\n" for d in ("Mon", "Tue", "Wed"))
    assert used(write("day,item,y,lower,upper\n" + by_day)) == 9
    assert used(write("y,lower,upper\n10,5,20\n10,5,20\n20,10,40\n")) == 3
    same = "day,who,y,lower,upper\nMon,a,1.5,1.0,2.0\nMon,b,1.5,1.0,2.0\nMon,all,1.5,1.0,2.0\n"
    assert used(write(same)) == 3


def test_what_is_left_out_is_reported(write):
    lines = TOTALS["total"].splitlines(keepends=True)
    path = write("".join([lines[0], ",mm,mm,mm\n", *lines[1:4], lines[0], *lines[4:]]))
    assert_clean(path)
    with Workspace(InputOptions()) as workspace:
        source = Source(path, InputOptions(), {*FRAME}.__contains__, workspace)
        source.read(["y"], Roles())
    (found,) = source.notices()
    for words in ("line 2 (units)", "line 6 (the header again)", "line 16 (totals)"):
        assert words in found


@pytest.mark.parametrize("units", [",-,-,-", "name,°C,°C,°C", ",[m/s],[m/s],", ",1,kg m-2,kg m-2"])
def test_units_are_left_out(write, units):
    assert_clean(write(text().replace("\n", f"\n{units}\n", 1)))


def test_a_bad_first_row_is_not_taken_for_units(write):
    refusal(write(text().replace("\n", "\nx,tbd,tbd,4\n", 1)), "line 2", "'tbd'")
    refusal(write(text().replace("\n", "\ns3,tbd,tbd,tbd\n", 1)), "line 2", "'tbd'")
    refusal(write(text().replace("\n", "\nx,#REF!,#REF!,#REF!\n", 1)), "line 2", "#REF!")
    assert models(write(text().replace("\n", "\nx,NA,NA,NA\n", 1)))[0]["rows"]["read"] == 13
    path = write("rain,p,y\nmm,1,1\n0.5,0.2,0\n2.5,0.7,1\n")
    refusal(path, "line 2", "units", "--missing")
    assert used(path, missing="mm") == 3


@pytest.mark.parametrize("again", ["y,set", '"y","set"', '\ufeff"y",set', " y , set"])
def test_a_repeated_header_is_no_row(write, again):
    assert used(write(f"y,set\ncat,cat\n{again}\ndog,cat|dog\n"), set="set") == 2


@pytest.mark.parametrize("header", ["0,1,2", "0.1,0.5,0.9", "1e1,2e1,nan"])
def test_a_repeated_header_of_numbers_is_no_row(write, header):
    rows = "".join(f"{i}.25,{i}.5,{i}.75\n" for i in range(3000))
    options = {"samples": ",".join(header.split(",")[:2]), "observed": header.split(",")[2]}
    assert used(write(f"{header}\n{rows}{header}\n{rows}"), **options) == 6000
    turned = ",".join(reversed(header.split(",")))
    refusal(write(f"{header}\n{rows}{turned}\n{rows}"), "line 3,002", "another order", **options)


def test_a_repeated_header_in_another_order(write):
    refusal(write("y,set\ncat,cat\nset,y\ncat|dog,dog\n"), "line 3", "another order", set="set")


def with_items(names, separator):
    lines = text(sep=separator)
    for index, name in names.items():
        lines = lines.replace(f"\ns{index}{separator}", f"\n{name}{separator}")
    return lines


@pytest.mark.parametrize("names", [{2: '"12 pipe', 6: 'hose 8"'}, {2: '"', 3: '"'}, {9: '"open'}])
def test_a_stray_quote_swallows_no_rows(write, names):
    path = write(with_items(names, "\t"))
    assert_clean(path)
    assert items(path) >= set(names.values())
    refusal(write(with_items(names, ",")), f"line {min(names) + 2}", "quote")


def test_a_stray_quote_is_found_among_ragged_rows(write):
    lines = with_items({2: '"12 pipe', 4: "a,b", 6: 'hose 8"'}, ",")
    refusal(write(lines), "line 4", "quote")


def test_quotes_as_spark_and_people_write_them(write):
    spelt = {
        r'"12\" long"': '12" long',
        r'"8\""': '8"',
        r'"\"a\",\"b\""': '"a","b"',
        r'"a\",b"': 'a",b',
        '"two\n\\"lines\\""': 'two\n"lines"',
        '"C:\\dir,\\"': "C:\\dir,\\",
        '"12" pipe': '"12" pipe',
        '5"': '5"',
        r'"\""': '"',
        '","': ",",
    }
    path = write(with_items(dict(enumerate(spelt)), ","))
    assert_clean(path)
    assert items(path) >= set(spelt.values())


@pytest.mark.parametrize("size", range(30, 60, 3))
def test_an_inch_mark_and_a_line_break_at_the_edge_of_a_block(tmp_path, monkeypatch, size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    names = {i: '"one\ntwo"' if i % 2 else '5"' for i in range(12)}
    (path := tmp_path / "f.csv").write_text(with_items(names, ","))
    assert_clean(path)


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_NONE])
def test_row_names_of_write_table(write, separator, quoting):
    named = FRAME.set_axis([str(i + 1) for i in range(12)])
    assert_clean(write(named.to_csv(sep=separator, quoting=quoting, index_label=False)))


def test_an_extra_cell_is_not_always_a_row_name(write):
    refusal(write("id,y,p\n1,1,0,5\n2,0,0,25\n3,1,0,75\n"), "4 cells")
    refusal(write("id;y;p\n1;1;0.5;0.1\n2;0;0.25;0.1\n3;1;0.75;0.1\n"), "4 cells")


def width(path, **options):
    return metric(models(path, **options)[0], "mean_width")


@pytest.mark.parametrize(("separator", "last"), [(";", "1.000,5"), (",", '"1.000,5"')])
def test_the_last_row_settles_the_decimal_mark(write, separator, last):
    rows = [("y", "lower", "upper"), *[("1", "0", "2.000")] * 120, ("1", "0", last)]
    path = write("".join(separator.join(cells) + "\n" for cells in rows))
    assert width(path) == pytest.approx((120 * 2000 + 1000.5) / 121)


def test_the_first_block_settles_the_mark_for_later_ones(write):
    path = write("y;lower;upper\n" + "1;0;2\n" * 110 + "1;0;0,5\n" + "1;0;1,250\n" * 30)
    assert width(path) == pytest.approx((220 + 0.5 + 30 * 1.25) / 141)


def test_each_column_has_its_own_mark(write):
    assert width(write("y;lower;upper\n1,5;0,5;2.25\n2,5;1,500;3.500\n")) == 1.875
    path = write("y;lower;upper\n1;0;2,5\n1;0;2,5\n1;0;0.25\n1;0;1.250\n")
    refusal(path, "'1.250'", "--decimal")


@pytest.mark.parametrize(
    ("cells", "stored"),
    [
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "1.0"], ["1", "1.0"]),
        (["1.50", "007"], ["1.50", "007"]),
        (["100000", "1E5"], ["100000", "1E5"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["1.10", "1.25"], [1.1, 1.25]),
        (["1.0", "1.25"], [1.0, 1.25]),
        (["10", "0.5"], [10.0, 0.5]),
        (["NA", "7"], [None, 7]),
    ],
)
def test_cells_that_differ_stay_apart_when_written(write, tmp_path, cells, stored):
    path = write(text(FRAME.assign(version=np.repeat(cells, 6))))
    calib_cli.score(path, level=0.9, out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["version"].to_pylist()[5:7] == stored


def test_serial_dates_are_noticed_where_they_are_used(write):
    path = write(text(FRAME.assign(birth_date=46_000 + FRAME.index, pay=46_000 + FRAME.index)))
    assert "serial dates" in str(report(path, feature="birth_date")["notices"])
    assert not report(path, feature="pay")["notices"]


def test_long_cells_leave_the_csv_module_alone(tmp_path):
    (path := tmp_path / "f.csv").write_text(with_items({0: f'"a\n{"x" * 200_000}"'}, ","))
    code = (
        "import csv, sys, calib_cli; before = csv.field_size_limit(); calib_cli.audit(sys.argv[1]);"
        "assert csv.field_size_limit() == before"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_fuzzing(tmp_path):
    assert {fuzz_csv.check(seed, tmp_path / "f.csv") for seed in range(60)} == {
        "audited",
        "refused",
    }
