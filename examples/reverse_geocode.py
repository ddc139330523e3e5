"""Name the nearest place to each position.

    echo "48.80 2.13" | python examples/reverse_geocode.py examples/data/cities.csv

The file has the columns name, latitude and longitude. Standard input has lines `latitude longitude`.
"""

import argparse
import csv
import sys

import numpy as np

from nearwood import KDTree


def main():
    parser = argparse.ArgumentParser(description="Name the nearest place to each position on standard input.")
    parser.add_argument("places", help="CSV file with the columns name, latitude and longitude, in degrees")
    with open(parser.parse_args().places, encoding="utf-8", newline="") as file:
        places = list(csv.DictReader(file))
    tree = KDTree([(float(row["latitude"]), float(row["longitude"])) for row in places], metric="haversine")
    distances, ids = tree.nearest(np.loadtxt(sys.stdin, ndmin=2))
    for kilometres, id_ in zip(distances[:, 0], ids[:, 0], strict=True):
        print(f"{places[id_]['name']}, {kilometres:.1f} km")


if __name__ == "__main__":
    main()
