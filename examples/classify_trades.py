"""Label new trades green or red, by a vote of the most similar old trades.

    python examples/classify_trades.py examples/data/old_trades.csv examples/data/new_trades.csv

Old trades are lines `x,y,z,label` and new trades are lines `x,y,z`, each after a header. All three
coordinates count equally, so give them comparable units. The sample files are made up.
"""

import argparse

import numpy as np

from nearwood.sklearn import KNeighborsClassifier


def main():
    parser = argparse.ArgumentParser(description="Print a label for each new trade.")
    parser.add_argument("old", help="CSV file with a header, then lines x,y,z,label")
    parser.add_argument("new", help="CSV file with a header, then lines x,y,z")
    files = parser.parse_args()
    old, new = (np.loadtxt(file, str, delimiter=",", skiprows=1, ndmin=2) for file in (files.old, files.new))
    model = KNeighborsClassifier(n_neighbors="sqrt").fit(old[:, :3].astype(float), old[:, 3])
    print(*model.predict(new.astype(float)), sep="\n")


if __name__ == "__main__":
    main()
