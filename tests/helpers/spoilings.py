"""Ways to spoil a table that should not matter. Each takes and gives training rows, their y and new rows."""

import io

import numpy as np
import pandas as pd


def _rows(X, y, rows):
    return X.iloc[rows].reset_index(drop=True), y[rows]


def _extra_rows(X, rng, share):
    return rng.permutation(
        np.append(np.arange(len(X)), rng.choice(len(X), int(share * len(X)), replace=False))
    )


def twice(X, y, new, rng):
    return *_rows(X, y, np.tile(np.arange(len(X)), 2)), new


def some_repeated(X, y, new, rng):
    return *_rows(X, y, _extra_rows(X, rng, 0.3)), new


def joined(X, y, new, rng):
    return *_rows(X, y, np.arange(len(X)).repeat(rng.geometric(0.4, len(X)))), new


def copies_with_a_serial(X, y, new, rng):
    """Its name does not say that it is an id."""
    X, y = _rows(X, y, _extra_rows(X, rng, 0.5))
    serials = rng.permutation(5 * (len(X) + len(new)))
    return X.assign(k=serials[: len(X)]), y, new.assign(k=serials[-len(new) :])


def copies_from_two_exports(X, y, new, rng):
    exports = np.repeat(["january", "march"], len(X))
    X, y, _ = twice(X, y, new, rng)
    return X.assign(export=exports), y, new.assign(export="march")


def rounded_copies(X, y, new, rng):
    """Rounded to about a fiftieth of each column's spread."""
    spreads = X.select_dtypes("float").std()
    rounded = X.round((2 - np.ceil(np.log10(spreads[spreads > 0] / 2))).astype(int).to_dict())
    return pd.concat([X, rounded], ignore_index=True), np.tile(y, 2), new


def jittered_copies(X, y, new, rng):
    numbers = X.select_dtypes("number")
    noise = rng.normal(size=numbers.shape) * numbers.std().to_numpy() / 200
    return pd.concat([X, X.assign(**numbers + noise)], ignore_index=True), np.tile(y, 2), new


def shuffled(X, y, new, rng):
    return *_rows(X, y, rng.permutation(len(X))), new


def sorted_by_label(X, y, new, rng):
    return *_rows(X, y, y.argsort(kind="stable")), new


def sorted_and_numbered(X, y, new, rng):
    X, y, _ = sorted_by_label(X, y, new, rng)
    return X.assign(n=np.arange(len(X))), y, new.assign(n=np.arange(len(new)))


def columns_reordered(X, y, new, rng):
    return X, y, new.iloc[:, rng.permutation(new.shape[1])]


def narrow_types(X, y, new, rng):
    types = dict.fromkeys(new.select_dtypes("number"), np.float32)
    return X, y, new.astype(types | dict.fromkeys(new.select_dtypes("category"), object))


def all_as_text(X, y, new, rng):
    return X, y, new.astype(str).where(new.notna(), "")


def respelt(X, y, new, rng):
    words = new.select_dtypes("category").astype(object)
    return X, y, new.assign(**words.map(lambda word: f" {word.upper()} ", na_action="ignore"))


def with_ids(X, y, new, rng):
    ids = np.arange(len(X) + len(new))
    X, new = X.assign(id=ids[: len(X)]), new.assign(id=ids[len(X) :])
    return X.assign(token=X["id"].map("u{:x}".format)), y, new.assign(token=new["id"].map("u{:x}".format))


def with_constants(X, y, new, rng):
    return X.assign(source="export", version=2), y, new.assign(source="export", version=3)


def with_empty_columns(X, y, new, rng):
    return X.assign(remark=None, score=np.nan), y, new.assign(remark="late", score=1.5)


def _through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)))


def through_csv(X, y, new, rng):
    return _through_csv(X), y, new


def new_rows_through_csv(X, y, new, rng):
    return X, y, _through_csv(new)


def through_parquet(X, y, new, rng):
    return pd.read_parquet(io.BytesIO(X.to_parquet())), y, pd.read_parquet(io.BytesIO(new.to_parquet()))


#: These leave the model exactly as it was, unless the table had copies of its own.
HARMLESS = (
    *(twice, some_repeated, joined, shuffled, sorted_by_label, sorted_and_numbered),
    *(columns_reordered, narrow_types, all_as_text, respelt),
    *(with_ids, with_constants, with_empty_columns, through_csv, new_rows_through_csv, through_parquet),
)
NEAR_COPIES = copies_with_a_serial, copies_from_two_exports, rounded_copies, jittered_copies
SPOILINGS = {spoil.__name__: spoil for spoil in (*HARMLESS, *NEAR_COPIES)}
