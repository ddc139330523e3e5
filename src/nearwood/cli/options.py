"""The arguments and options that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

TABLE = "CSV, a workbook, Parquet, JSON Lines, ARFF or npy; - for standard input."
PATH = click.Path(readable=False, path_type=Path)  # the commands check it, and say how to mend it


class Whole(click.IntRange):
    name = "whole number"  # as errors call it


class Distance(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(distance := super().convert(value, param, ctx)):  # a range lets NaN through
            self.fail("it takes a distance of 0 or more.", param, ctx)
        return distance


COUNT, DISTANCE = Whole(min=1), Distance(min=0)


def option(names: str, metavar: str, help: str, type: Any = str, **settings: Any) -> click.Option:
    """A name without dashes is the one under which the command gets the value. `a|b` offers a choice."""
    type = click.Choice(metavar.split("|")) if "|" in metavar else type
    return click.Option(names.split(), metavar=metavar, help=help, type=type, **settings)


def flag(names: str, help: str, **settings: Any) -> click.Option:
    return click.Option(names.split(), is_flag=True, help=help, **settings)


columns = (
    option("--columns", "COLS", "Use exactly these, such as age,height or 2-5.", multiple=True),
    option("--ignore", "COLS", "Leave out these columns.", multiple=True),
    option("--keep", "COLS", "Use these, though they would be dropped.", multiple=True),
)
categories = option("--categories", "COLS", "Treat as text, though they hold numbers.", multiple=True)
output = option("--output -o output_file", "OUT", "Write rows to a .csv, .tsv, .xlsx or .parquet.", PATH)
predictions = (
    output,
    flag("--explain", "Add the neighbours that voted, and the columns that decided."),
    flag("--novelty", "Add how unlike the training rows each row is, from 0 to 1."),
    option("--interval", "SHARE", "Add bounds that hold this share of answers, such as 0.9.", float),
    option(
        "--quantiles", "LIST", "Add the values that these shares of answers stay under, such as 0.1,0.5,0.9."
    ),
)
skip_missing = flag("--skip-missing", "Pass over rows without coordinates, and count them.")
metric = option(
    "--metric", "M", "euclidean, manhattan, chebyshev, cosine, or haversine (km; the default for places)."
)
measuring = (
    metric,
    option("--scaling", "S", "zscore, minmax or none. Default: none for coordinates, else zscore."),
    *columns,
    categories,
    skip_missing,
)
plain = flag("--plain", "Tune plain KNN alone, without learned spaces.")
reading = (
    option("--encoding", "NAME", "Such as utf-8 or gbk. Detected by default."),
    option("--decimal", "MARK", "The decimal mark, . or , where a file leaves it open.", click.Choice(".,")),
    option(
        "--missing", "VALUE", "A value that stands for none, such as -999. May be repeated.", multiple=True
    ),
    flag("--header/--no-header", "Whether tables start with column names.", default=None),
)
device = option("--device", "cpu|cuda", "Where to search.", default="cpu")
