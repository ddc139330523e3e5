"""The commands and their options. Each imports its work when it runs, so that --help is quick.

The work's parameters are named as the options are, or are groups: NamedTuples whose fields are so named.
"""

import inspect
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import click
from click import Argument

from .. import __version__
from . import options
from .options import COUNT, DISTANCE, PATH, TABLE, Whole, flag, option
from .terminal import announce_compiling


def _call(work: Callable[..., Any], **given: Any) -> Any:
    """Call a function, or fill a group. A parameter for which the command has no option keeps its default."""
    arguments = {}
    for name, parameter in inspect.signature(work).parameters.items():
        if name in given:
            arguments[name] = given[name]
        elif hasattr(parameter.annotation, "_fields"):
            arguments[name] = _call(parameter.annotation, **given)
    return work(**arguments)


class _InGivenOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InGivenOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, message="nearwood %(version)s")
def app() -> None:
    """Predictions, nearest neighbours, clusters and outliers from a table.

    Start with: nearwood classify table.csv --label COLUMN
    """


def _command(name: str, work: str, summary: str, *parameters: click.Parameter) -> None:
    """`work` names a module of `commands/` and its function."""

    def run(**given: Any) -> None:
        announce_compiling()
        _call(resolve_name(f"{__package__}.commands.{work}"), command=name, **given)

    app.add_command(click.Command(name, callback=run, params=list(parameters), help=summary))


_learning = (
    Argument(["train"], help=f"Rows with known answers: {TABLE}"),
    option("--label special", "COL", "What to predict: a name, or a position from 1. Default: the last."),
    *options.columns,
    options.categories,
    option("--predict", "FILE", "Predict the rows of this table."),
    *options.predictions,
    option("--save", "MODEL", "Save the model for nearwood predict.", PATH),
    option("--plot", "PNG", "Draw the report to a .png, .svg or .pdf.", PATH),
    flag("--json as_json", "Give the report as JSON."),
    option("--test", "FILE", "Score on this table instead of a split."),
    option("--test-size", "SHARE", "The share of rows to hold out; 0 for none. Default: 0.3.", float),
    option("--group", "COL", "Keep rows of one value together. Default: a repeated id; or none."),
    option("--time", "COL", "Score and tune on later rows. Use rows for the file's order."),
    option("--repeats", "N", "Average over this many splits.", Whole(1, 1000)),
    option("--seed", "N", "Seeds the splits.", Whole(0, 10**9), default=0),
    option("--k -k", "K", "A number, a list such as 3,5,7, or sqrt."),
    option("--metric", "LIST", "Of euclidean, manhattan, cosine, chebyshev."),
    option("--scaling", "LIST", "Of zscore, minmax, none."),
    option("--weights", "LIST", "Of uniform, distance."),
    flag("--weigh/--no-weigh", "Learn column weights. Default: unless --scaling is fixed.", default=None),
    options.plain,
    flag("--balanced", "Give every class the same weight, so that rare ones are found."),
    *options.reading,
    options.device,
)
_model = Argument(["model_file"], metavar="MODEL", type=PATH, help="From classify or regress with --save.")

_command("classify", "learning:learn", "Learn to predict a class, and report the score.", *_learning)
_command("regress", "learning:learn", "Learn to predict a number, and report the score.", *_learning)
_command(
    "predict",
    "predictions:predict_with_saved",
    "Predict the rows of a table with a saved model.",
    _model,
    Argument(["file"], help=f"The rows to predict: {TABLE}"),
    *options.predictions,
    *options.reading,
    options.device,
)
_command(
    "explain",
    "explain:explain",
    "Show which columns and which voters decided a prediction.",
    _model,
    Argument(["file"], help=f"The table that holds the rows: {TABLE}"),
    option("--rows", "LIST", "Which rows, counted from 1, such as 1,4-6. Default: the first.", default="1"),
    option("--plot", "PNG", "Draw one row's reasons to a .png, .svg or .pdf.", PATH),
    *options.reading,
    options.device,
)
_command(
    "neighbors",
    "neighbors:list_neighbors",
    "List the nearest or farthest rows to each row.",
    Argument(["points"], help=f"The rows to search: {TABLE}"),
    Argument(["queries"], required=False, help="The rows to find neighbours for. Default: each of POINTS."),
    option("--k -k", "N", "How many. Default: 5, or all that are --within.", COUNT),
    flag("--farthest", "Find the farthest rows instead."),
    option("--within", "R", "Only rows at this distance or less.", DISTANCE),
    options.metric,
    option("--scaling", "S", "zscore or minmax, so that every column counts alike. Default: none."),
    *options.columns,
    option("--by group", "COL", "Search only among rows with the same value in this column."),
    option("--id special", "COL", "Name the rows by this column."),
    option("--query-id", "COL", "The same for QUERIES, if its column has another name."),
    option("--query-columns", "COLS", "The coordinates in QUERIES, if they have other names.", multiple=True),
    option("--mean", "COL", "Add this column's mean over the neighbours, weighted by 1 / distance."),
    flag("--join", "Write each query's row beside all of its neighbour's columns."),
    options.skip_missing,
    options.output,
    *options.reading,
    options.device,
)
_command(
    "cluster",
    "clusters:cluster",
    "Add a column that numbers groups of similar rows.\n\n"
    "It finds how many there are. For more lower --min-size, for fewer raise it, or give --clusters.",
    Argument(["source"], metavar="TABLE", help=TABLE),
    option(
        "--within",
        "R",
        "Chain rows this close (DBSCAN). In km for latitude and longitude, in their own units for x and y, "
        "and in standard deviations for other tables. Default: find dense groups (HDBSCAN).",
        DISTANCE,
    ),
    option(
        "--min-points",
        "N",
        "How many rows close together, itself included, make a row dense. Default: 5.",
        COUNT,
    ),
    option(
        "--min-size",
        "N",
        "The fewest rows in a cluster. Default: the square root of all; any with --within.",
        COUNT,
    ),
    option(
        "--clusters", "N", "Divide all rows into this many (k-means), if they form no dense groups.", COUNT
    ),
    options.output,
    option("--plot", "PNG", "Draw the clusters to a .png, .svg or .pdf.", PATH),
    *options.measuring,
    *options.reading,
)
_command(
    "outliers",
    "outliers:rank_outliers",
    "Rank the rows, oddest first, or find labels that look wrong.",
    Argument(["source"], metavar="TABLE", help=TABLE),
    option("--label special", "COL", "Rank the rows whose neighbours dispute this column instead."),
    option("--top", "N", "Write only this many. Default: all; 20 on a terminal.", COUNT),
    options.output,
    option("--k -k", "N", "Neighbours to compare with. Default: 10; tuned for --label.", COUNT),
    *options.measuring,
    option("--task", "classify|regress", "Whether --label holds classes or amounts."),
    options.plain,
    *options.reading,
    options.device,
)
