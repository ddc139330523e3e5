"""Labelled tables from the public data, with text columns as one-hot codes."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.data import data_file

PENGUIN_NOTES = ["studyName", "Sample Number", "Region", "Stage", "Individual ID", "Date Egg", "Comments"]

#: name: (file, options for pandas, the target's column number, columns that are not features)
SOURCES = {
    "iris": ("tables/iris.data", {"header": None}, 4, []),
    "penguins": ("tables/penguins.csv", {}, 0, []),
    "penguins-raw": ("tables/penguins_raw.csv", {}, 2, PENGUIN_NOTES),
    "wine": ("tables/winequality-red.csv", {"sep": ";"}, 11, []),
    "dating": ("tables/datingTestSet.txt", {"sep": "\t", "header": None}, 3, []),
    "watermelon": ("tables/watermelon3_gbk.csv", {"encoding": "gbk"}, 8, []),
    "raisin": ("tables/Raisin_Dataset.xlsx", {}, 7, []),
    "housing": ("tables/housing.csv", {}, 8, []),
    "optdigits": ("uci/optdigits.tra", {"header": None}, 64, []),
    "letter": ("uci/letter-recognition.data", {"header": None}, 0, []),
}
REGRESSIONS = {"wine", "housing"}


class Table(NamedTuple):
    X: np.ndarray  # NaN where a number is missing
    y: np.ndarray
    codes: np.ndarray  # marks the one-hot columns


@cache
def table(name):
    import pandas as pd

    file, options, target, notes = SOURCES[name]
    frame = (pd.read_excel if file.endswith(".xlsx") else pd.read_csv)(data_file(file), **options)
    y = frame.pop(frame.columns[target]).to_numpy(float if name in REGRESSIONS else str)
    features = pd.get_dummies(frame.drop(columns=notes))
    return Table(features.to_numpy(float), y, (features.dtypes == "bool").to_numpy())


def filled(X, known):
    """`X` with the medians of `known` in its gaps."""
    return np.where(np.isnan(X), np.nanmedian(known, axis=0), X)
