"""Made-up tables with every kind of column. A frozen random stream gives all machines these rows."""

import numpy as np
import pandas as pd

TRAINING_ROWS, NEW_ROWS = 120, 4
_TOWNS = np.array([f"town {first}{second}" for first in "abcde" for second in "vwxyz"])


def _typed(count, seed):
    random = np.random.RandomState(seed)
    start, places = pd.Timestamp("2021-01-04"), np.arange(count)
    frame = pd.DataFrame(
        {
            "size": random.uniform(1, 9, count).round(3),
            "count": random.randint(0, 40, count),
            "few gaps": np.where(places % 9 == 1, np.nan, random.uniform(1, 9, count).round(2)),
            "many gaps": np.where(places % 3 == 0, np.nan, random.uniform(1, 9, count).round(2)),
            "colour": np.array(["red", "green", "größe", None], object)[random.randint(0, 4, count)],
            "grade": pd.Categorical(random.randint(1, 4, count)),
            "town": _TOWNS[random.permutation(count) % len(_TOWNS)],
            "member": random.rand(count) < 0.5,
            "day": start + pd.to_timedelta(random.randint(0, 800, count), "D"),
            "wait": pd.to_timedelta(random.randint(60, 9000, count), "s"),
            "constant": 7.0,
        }
    )
    seen = start + pd.to_timedelta(random.randint(0, 9 * 86400, count), "s")
    frame["seen"] = seen.tz_localize("UTC").tz_convert("Etc/GMT-2")
    return frame


def _times(count, seed):
    """The other ways in which a frame holds times, and numbers that are text."""
    typed = _typed(count, seed)
    return pd.DataFrame(
        {
            "size": typed["size"].map(str),
            "count": typed["count"].astype("Int64").mask(typed["count"] < 5),
            "member": typed["member"].astype("boolean").mask(typed["count"] > 35),
            "month": typed["day"].dt.to_period("M"),
            "day first": typed["day"].dt.strftime("%d/%m/%Y"),
            "clock": typed["seen"].dt.time,
            "lap": (typed["day"] + typed["wait"]).dt.strftime("%H:%M:%S"),
        }
    )


def _written(count, seed):
    """As people write them in a file."""
    typed, places = _typed(count, seed), np.arange(count)
    parts = {f"v{at}": np.random.RandomState(seed + at).normal(size=count).round(3) for at in (1, 2, 3)}
    return pd.DataFrame(
        {
            "id": places + 1000 * seed,
            "weight": typed["size"].map("{} kg".format),
            "height (cm)": typed["count"] + 150,
            "price": typed["few gaps"].map(
                lambda value: "n/a" if value != value else f"${value * 1000:,.2f}"
            ),
            "share": typed["many gaps"].map(lambda value: "" if value != value else f"{value * 10:.0f}%"),
            "sex": np.array(["Male", "F", "m", "female", "MALE."])[typed["count"] % 5],
            "member": np.where(typed["member"], "yes", "No"),
            "colour": typed["colour"],
            "zip": typed["grade"].astype(int) * 11111,
            "town": typed["town"],
            "day": typed["day"].dt.strftime("%d/%m/%Y"),
            "seen": typed["seen"].map(pd.Timestamp.isoformat),
            "wait": (typed["day"] + typed["wait"]).dt.strftime("%H:%M:%S"),
            "lap": (typed["day"] + typed["wait"]).dt.strftime("%M:%S"),
            "longitude": [
                f"{size * 3:.2f} {'EW'[at % 2]}" for at, size in enumerate(typed["few gaps"].fillna(2))
            ],
            "patient": [f"P{place // 3 + 100 * seed}" for place in places],
            "constant": 7,
            "remark": np.where(places % 2, "checked", "open"),
            **parts,
        }
    )


def _numbers(count, seed):
    return _typed(count, seed)[["size", "count", "few gaps"]].to_numpy(float)


TABLES = {
    "typed": _typed,
    "times": _times,
    "written": _written,
    "numbers": _numbers,
    "pair": lambda count, seed: _numbers(count, seed)[:, :2],
}


def training(table):
    return TABLES[table](TRAINING_ROWS, 0)


def new_rows(table):
    rows = TABLES[table](NEW_ROWS, 1)
    if "town" in getattr(rows, "columns", ()):
        rows.loc[3, ["town", "colour"]] = "elsewhere", "violet"
    return rows


def amounts():
    """A noisy target of the training rows, on which learned spaces gain."""
    typed, noise = training("typed"), np.random.RandomState(2).normal(size=TRAINING_ROWS)
    return (20 + 3 * typed["size"] + 4 * (typed["count"] > 20) + 1.5 * noise).to_numpy().round(3)


def classes():
    return np.array(["pear", "apple", "fig"])[np.digitize(amounts(), [33, 41])]
