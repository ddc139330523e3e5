"""The commands and their options. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from .. import __version__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


_TABLE = "CSV, a workbook, Parquet, JSON Lines, ARFF or npy; - for standard input."

Ignore = Annotated[list[str] | None, Option(metavar="COLS", help="Leave out these columns.")]
Keep = Annotated[list[str] | None, Option(metavar="COLS", help="Use these, though they would be dropped.")]
Columns = Annotated[
    list[str] | None, Option(metavar="COLS", help="Use exactly these, such as age,height or 2-5.")
]
Categories = Annotated[
    list[str] | None, Option(metavar="COLS", help="Treat as text, though they hold numbers.")
]
Metric = Annotated[
    str | None,
    Option(metavar="M", help="euclidean, manhattan, chebyshev, cosine, or haversine for km between places."),
]
Scaling = Annotated[
    str | None,
    Option(metavar="S", help="zscore, minmax or none. Default: none for coordinates, else zscore."),
]
Plain = Annotated[bool, Option("--plain", help="Tune plain KNN alone, without learned spaces.")]
OutputFile = Annotated[
    Path | None,
    Option("--output", "-o", metavar="OUT", help="Write rows to a .csv, .tsv, .xlsx or .parquet."),
]
Explain = Annotated[bool, Option("--explain", help="Add the neighbours that voted, and their shares.")]
Interval = Annotated[
    float | None, Option(metavar="SHARE", help="Add bounds that hold this share of answers, such as 0.9.")
]
SkipMissing = Annotated[
    bool, Option("--skip-missing", help="Pass over rows without coordinates, and count them.")
]
Device = Annotated[Literal["cpu", "cuda"], Option(help="Where to search.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Such as utf-8 or gbk. Detected by default.")]
Decimal = Annotated[
    Literal[".", ","] | None,
    Option(metavar="MARK", help="The decimal mark, . or , where a file leaves it open."),
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether tables start with column names.")
]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"nearwood {__version__}")
        raise typer.Exit


@app.callback()
def _nearwood(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Predictions, nearest neighbours, clusters and outliers from a table.

    Start with: nearwood classify table.csv --label COLUMN
    """


@app.command("regress", help="Learn to predict a number, and report the score.")
@app.command("classify", help="Learn to predict a class, and report the score.")
def _learn(
    context: typer.Context,
    train: Annotated[str, Argument(metavar="TRAIN", help=f"Rows with known answers: {_TABLE}")],
    label: Annotated[
        str | None,
        Option(metavar="COL", help="What to predict: a name, or a position from 1. Default: the last."),
    ] = None,
    columns: Columns = None,
    ignore: Ignore = None,
    keep: Keep = None,
    categories: Categories = None,
    predict: Annotated[str | None, Option(metavar="FILE", help="Predict the rows of this table.")] = None,
    output: OutputFile = None,
    explain: Explain = False,
    interval: Interval = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Save the model for nearwood predict.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Draw the report to a .png, .svg or .pdf.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Give the report as JSON.")] = False,
    test: Annotated[
        str | None, Option(metavar="FILE", help="Score on this table instead of a split.")
    ] = None,
    test_size: Annotated[
        float | None, Option(metavar="SHARE", help="The share of rows to hold out; 0 for none. Default: 0.3.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COL", help="Keep rows of one value together. Default: a repeated id; or none."),
    ] = None,
    time: Annotated[
        str | None,
        Option(metavar="COL", help="Score and tune on later rows. Use rows for the file's order."),
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", min=1, max=1000, help="Average over this many splits.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=10**9, help="Seeds the splits.")] = 0,
    k: Annotated[
        str | None, Option("--k", "-k", metavar="K", help="A number, a list such as 3,5,7, or sqrt.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="LIST", help="Of euclidean, manhattan, cosine, chebyshev.")
    ] = None,
    scaling: Annotated[str | None, Option(metavar="LIST", help="Of zscore, minmax, none.")] = None,
    weights: Annotated[str | None, Option(metavar="LIST", help="Of uniform, distance.")] = None,
    weigh: Annotated[
        bool | None,
        Option("--weigh/--no-weigh", help="Learn column weights. Default: unless --scaling is fixed."),
    ] = None,
    plain: Plain = False,
    balanced: Annotated[
        bool, Option("--balanced", help="Give every class the same weight, so that rare ones are found.")
    ] = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    device: Device = "cpu",
) -> None:
    from .learning import Results, Scoring, learn
    from .predictions import Extras
    from .settings import estimator_parameters
    from .tables.selection import Selection
    from .tables.table import Reading

    learn(
        context.info_name == "classify",
        train,
        Reading(encoding, decimal, header),
        Selection(label, columns or [], ignore or [], keep or [], categories or [], group, time),
        estimator_parameters(k, metric, scaling, weights, weigh, balanced)
        | {"random_state": seed, "device": device, "learn_space": False if plain else "auto"},
        Scoring(test, test_size, repeats, seed),
        Results(predict, output, Extras(explain, interval), save, plot, as_json),
    )


@app.command("predict")
def _predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from classify or regress with --save.")],
    file: Annotated[str, Argument(metavar="FILE", help=f"The rows to predict: {_TABLE}")],
    output: OutputFile = None,
    explain: Explain = False,
    interval: Interval = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    device: Device = "cpu",
) -> None:
    """Predict the rows of a table with a saved model."""
    from .predictions import Extras, predict_with_saved
    from .tables.table import Reading

    predict_with_saved(
        model, file, Reading(encoding, decimal, header), output, Extras(explain, interval), device
    )


@app.command("neighbors")
def _neighbors(
    points: Annotated[str, Argument(metavar="POINTS", help=f"The rows to search: {_TABLE}")],
    queries: Annotated[
        str | None,
        Argument(metavar="QUERIES", help="The rows to find neighbours for. Default: each of POINTS."),
    ] = None,
    k: Annotated[
        int | None,
        Option("--k", "-k", metavar="N", min=1, help="How many. Default: 5, or all that are --within."),
    ] = None,
    farthest: Annotated[bool, Option("--farthest", help="Find the farthest rows instead.")] = False,
    within: Annotated[
        float | None, Option(metavar="R", min=0, help="Only rows at this distance or less.")
    ] = None,
    metric: Annotated[
        str, Option(metavar="M", help="euclidean, manhattan, chebyshev, cosine or haversine (km).")
    ] = "euclidean",
    columns: Columns = None,
    ignore: Ignore = None,
    keep: Keep = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="Name the rows by this column.")
    ] = None,
    query_id: Annotated[
        str | None, Option(metavar="COL", help="The same for QUERIES, if its column has another name.")
    ] = None,
    query_columns: Annotated[
        list[str] | None, Option(metavar="COLS", help="The coordinates in QUERIES, if they have other names.")
    ] = None,
    join: Annotated[
        bool, Option("--join", help="Write each query's row beside all of its neighbour's columns.")
    ] = False,
    skip_missing: SkipMissing = False,
    output: OutputFile = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    device: Device = "cpu",
) -> None:
    """List the nearest or farthest rows to each row."""
    from .neighbors import Queries, Question, list_neighbors
    from .tables.selection import Selection
    from .tables.table import Reading

    list_neighbors(
        points,
        Queries(queries, query_id, query_columns or []),
        Reading(encoding, decimal, header),
        Selection(id_column, columns or [], ignore or [], keep or []),
        Question(k, farthest, within, metric, device, join, skip_missing),
        output,
    )


@app.command("cluster")
def _cluster(
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLE)],
    within: Annotated[
        float | None,
        Option(
            metavar="R",
            min=0,
            help="Chain rows this close (DBSCAN). In km for latitude and longitude, in their own units for "
            "x, y and z, and in standard deviations for other tables. Default: find dense groups (HDBSCAN).",
        ),
    ] = None,
    min_points: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="How many rows close together, itself included, make a row dense. Default: 5.",
        ),
    ] = None,
    min_size: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="The fewest rows in a cluster. Default: their square root; any with --within.",
        ),
    ] = None,
    output: OutputFile = None,
    plot: Annotated[
        Path | None, Option(metavar="PNG", help="Draw the clusters to a .png, .svg or .pdf.")
    ] = None,
    metric: Metric = None,
    scaling: Scaling = None,
    columns: Columns = None,
    ignore: Ignore = None,
    keep: Keep = None,
    categories: Categories = None,
    skip_missing: SkipMissing = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
) -> None:
    """Add a column that numbers groups of similar rows."""
    from .clusters import Wanted, cluster
    from .spaces import Measuring
    from .tables.selection import Selection
    from .tables.table import Reading

    cluster(
        table,
        Reading(encoding, decimal, header),
        Selection(None, columns or [], ignore or [], keep or [], categories or []),
        Measuring(metric, scaling, skip_missing),
        Wanted(within, min_points, min_size),
        output,
        plot,
    )


@app.command("outliers")
def _outliers(
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLE)],
    label: Annotated[
        str | None, Option(metavar="COL", help="Rank the rows whose neighbours dispute this column instead.")
    ] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Write only this many. Default: all; 20 on a terminal.")
    ] = None,
    output: OutputFile = None,
    k: Annotated[
        int | None,
        Option(
            "--k",
            "-k",
            metavar="N",
            min=1,
            help="Neighbours to compare with. Default: 10; tuned for --label.",
        ),
    ] = None,
    metric: Metric = None,
    scaling: Scaling = None,
    columns: Columns = None,
    ignore: Ignore = None,
    keep: Keep = None,
    categories: Categories = None,
    skip_missing: SkipMissing = False,
    task: Annotated[
        Literal["classify", "regress"] | None, Option(help="Whether --label holds classes or amounts.")
    ] = None,
    plain: Plain = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    header: Header = None,
    device: Device = "cpu",
) -> None:
    """Rank the rows, oddest first, or find labels that look wrong."""
    from .outliers import Asking, rank_outliers
    from .spaces import Measuring
    from .tables.selection import Selection
    from .tables.table import Reading

    rank_outliers(
        table,
        Reading(encoding, decimal, header),
        Selection(label, columns or [], ignore or [], keep or [], categories or []),
        Measuring(metric, scaling, skip_missing),
        Asking(k, top, task, plain, device),
        output,
    )
