"""Tanimoto searches of molecules' fingerprints, against the libraries that chemists use.

An adapter has `asked`, which makes its own form of a query outside the timing, and `nearest` and `within` for
one such query. If it has no `batch`, the threads share a batch's queries.
"""

import tempfile
import warnings
from functools import partial

import numpy as np

from benchmarks.measure import Contender, race
from benchmarks.molecules import BITS, fingerprints
from benchmarks.peers import POOL, Metric, Nearwood
from benchmarks.races import describe, head, hit_counts, indexes, neighbor_distances, spelled
from benchmarks.registry import Group, faster, options

TANIMOTO = Metric("packed_jaccard")
# No fraction of these bit counts lies between this and 0.3, so rounding cannot move a row across it.
RADIUS = 0.3001


def bit_vector(row):
    from rdkit.DataStructs import ExplicitBitVect

    vector = ExplicitBitVect(BITS)
    vector.SetBitsFromList(np.flatnonzero(np.unpackbits(row)).tolist())
    return vector


class Ours(Nearwood):
    asked = staticmethod(np.asarray)

    def batch(self, operation, queries, argument):
        return getattr(super(), operation)(queries, argument)

    def within(self, query, r):
        return self.tree.within(query, r).ids


class FPSim2:
    name, asked = "FPSim2", staticmethod(bit_vector)

    def __init__(self, points, metric, threads):
        import FPSim2 as library
        import tables
        from FPSim2.io import create_db_file
        from FPSim2.io.backends.pytables import sort_db_file

        columns = np.arange(len(points)), points.view(">u8"), np.bitwise_count(points).sum(axis=1)
        rows = np.column_stack([column.astype(np.uint64) for column in columns])
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path = f"{folder}/fingerprints.h5"
            create_db_file([], path, "smiles", "Morgan", {"radius": 2, "fpSize": BITS}, sort_by_popcnt=False)
            with tables.open_file(path, "a") as file:
                table = file.root.fps
                table.cols.popcnt.remove_index()  # appending would leave it only partly sorted
                table.append(rows.view(table.dtype).ravel())
                table.cols.popcnt.create_csindex()
            sort_db_file(path)
            self.engine, self.threads = library.FPSim2Engine(path), threads

    def nearest(self, query, k):
        return self.engine.top_k(query, k, 0.0, n_workers=self.threads)["mol_id"]

    def within(self, query, r):
        return self.engine.similarity(query, 1 - r, n_workers=self.threads)


class USearch:
    """An index's exact search beats the plain function's, and needs no good graph. It has no threshold."""

    name, asked = "USearch exact", staticmethod(np.asarray)

    def __init__(self, points, metric, threads):
        from usearch.index import Index

        index = Index(ndim=BITS, metric="tanimoto", dtype="b1", connectivity=2, expansion_add=2)
        index.add(np.arange(len(points)), points)
        self.search, self.threads = partial(index.search, exact=True), threads

    def nearest(self, query, k):
        return self.search(query, k, threads=self.threads).keys

    def batch(self, operation, queries, k):
        return self.search(queries, k, threads=options.threads).keys


class RDKit:
    name, asked = "RDKit", staticmethod(bit_vector)

    def __init__(self, points, metric, threads):
        from rdkit.DataStructs import BulkTanimotoSimilarity

        self.vectors, self.similarities = [bit_vector(row) for row in points], BulkTanimotoSimilarity

    def nearest(self, query, k):
        return np.argpartition(self.similarities(query, self.vectors), -k)[-k:]

    def within(self, query, r):
        return np.flatnonzero(np.array(self.similarities(query, self.vectors)) >= 1 - r)


def search(operation, argument, batch):
    points, queries = fingerprints(200_000)
    queries = queries if batch else queries[:100]
    answer = partial(neighbor_distances, points, queries, TANIMOTO) if operation == "nearest" else hit_counts

    def contender(peer, **setting):
        def prepare(share):
            index, rows = indexes.get(peer, points, TANIMOTO, setting), head(queries, share)
            if batch and hasattr(index, "batch"):
                return partial(index.batch, operation, rows, argument)
            each, asked = POOL.map if batch and options.threads > 1 else map, list(map(index.asked, rows))
            return lambda: list(each(getattr(index, operation), asked, [argument] * len(asked)))

        return Contender(peer.name, spelled(setting), prepare, answer)

    threads = {1} if batch else {1, options.threads}  # of one query
    peers = [
        contender(peer, threads=n) for peer in (FPSim2, USearch) if hasattr(peer, operation) for n in threads
    ]
    return race(describe(points, queries), contender(Ours), [*peers, contender(RDKit, threads=1)])


group = Group(
    "fingerprints",
    "Molecules' fingerprints under Jaccard (Tanimoto)",
    f"Morgan fingerprints of {BITS:,} bits, of molecules enumerated in series of analogues. The peers are "
    "FPSim2, USearch's exact search and RDKit's bulk similarity.",
    faster(2),
    order=42,
    packages=("FPSim2", "rdkit", "usearch"),
)
for name, label, *call in (
    ("nearest", "k=10", "nearest", 10),
    ("within", "Similarity of 0.7 or more", "within", RADIUS),
):
    group.add(name, f"{label}, in a batch", search, *call, batch=True)
    group.add(f"{name}-single", f"{label}, one at a time", search, *call, batch=False)
