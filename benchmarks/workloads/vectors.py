"""Vectors as people keep them: embeddings under each metric, bits, repeated rows and neighbour graphs."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, best_time, in_new_process, race
from benchmarks.peers import CPU_FEATURES, EUCLIDEAN, Faiss, FaissBinary, Metric, Nearwood
from benchmarks.races import describe, each_setting, head, neighbor_distances, search, spelled
from benchmarks.registry import Group, Result, Skip, at_most, faster
from benchmarks.workloads.high_dimensions import AVX2_IS_WIDEST, AVX2_ONLY, RULES, vectors

WORDS, FEWER_WORDS = partial(data.word_vectors, 100_000), partial(data.word_vectors, 40_000)
BITS = partial(data.synthetic, data.bytes_, 1_000_000, 32, 500, np.uint8)


def words_in_bytes():
    points, queries = WORDS()
    return (
        np.rint(rows * (127 / np.abs(points).max())).clip(-127, 127).astype(np.int8)
        for rows in (points, queries)
    )


def batch(source, metric, peer=Faiss):
    return search(source, "nearest", 10, peers=[peer], metric=Metric(metric), **RULES)


def graph(source):
    """FAISS has no way to leave a point out of its own answer, so it looks for one more."""
    points = source()[0]

    def ours(share):
        return partial(Nearwood(head(points, share)).nearest_to_each, 15)

    def theirs(share):
        index, rows = Faiss(head(points, share), EUCLIDEAN), head(points, share)
        return lambda: index.nearest(rows, 16)[:, 1:]

    answer = partial(neighbor_distances, points, points, EUCLIDEAN)
    peers = each_setting(
        [Faiss], lambda peer, setting: Contender(peer.name, spelled(setting), theirs, answer)
    )
    return race(describe(points), Contender(Nearwood.name, "", ours, answer), peers, **RULES)


def on_the_widest(function, *args):
    if AVX2_IS_WIDEST:
        raise Skip("this CPU has nothing wider than AVX2; see vectors-avx2")
    return function(*args)


def on_avx2(function, *args):
    if "avx2" not in CPU_FEATURES:
        raise Skip("this CPU has no AVX2")
    return function(*args) if AVX2_IS_WIDEST else in_new_process(partial(function, *args), AVX2_ONLY)


def with_repeats(repeated):
    """Half of the queries lie near a repeated row."""
    points, queries = vectors(data.gaussian, 100_000, 128, 1000)()
    rng, altered, near = np.random.default_rng(0), points.copy(), queries.copy()
    originals = points[:repeated] if repeated else np.zeros_like(points[:1])
    altered[::2] = rng.choice(originals, len(altered[::2]))
    altered = rng.permutation(altered)
    near[::2] = rng.choice(originals, len(near[::2])) + 0.1 * near[::2]

    def seconds(rows, asked):
        index = Nearwood(rows)
        index.nearest(asked, 10)
        return best_time(partial(index.nearest, asked, 10))

    taken = seconds(altered, near)
    return Result(taken / seconds(points, queries), describe(points, queries), taken)


ROWS = {
    "words-euclidean": ("Word vectors, Euclidean, k=10", 3, batch, WORDS, "euclidean"),
    "words-cosine": ("Word vectors, cosine, k=10", 3, batch, WORDS, "cosine"),
    "words-inner-product": ("Word vectors, inner product, k=10", 3, batch, WORDS, "inner_product"),
    "words-int8": ("Word vectors as int8, Euclidean, k=10", 3, batch, words_in_bytes, "euclidean"),
    "lengths": (
        "Widely varying lengths, inner product, k=10", 2,
        batch, vectors(data.any_lengths, 100_000, 128, 1000), "inner_product",
    ),
    "hamming-256": ("256 random bits, Hamming, k=10", 2, batch, BITS, "packed_hamming", FaissBinary),
    "graph-words": ("Word vectors, 15 neighbours of every point", 4, graph, FEWER_WORDS),
    "graph-50": ("Gaussian, 15 neighbours of every point", 4, graph, vectors(data.gaussian, 60_000, 50, 0)),
}  # fmt: skip
widest = Group(
    "vectors",
    "Embeddings, inner products and bits",
    f"The peers are FAISS's flat indexes. The word vectors are the input embeddings of {data.WORD_MODEL}.",
    order=41,
)
avx2 = Group("vectors-avx2", "Embeddings, inner products and bits, both sides on AVX2", "", order=41)
for name, (label, times, *call) in ROWS.items():
    widest.add(name, label, on_the_widest, *call, target=faster(times))
    avx2.add(name, label, on_avx2, *call, target=faster(times))

group = Group(
    "vectors-repeats",
    "Vectors with many repeated rows",
    "Search time at k=10 when half of the rows are repeats, over that with none, so lower is better.",
    at_most(2, "x"),
    order=41,
)
for name, label, repeated in (
    ("zeros", "Zero vectors", 0),
    ("one-row", "Copies of one row", 1),
    ("20-rows", "Copies of 20 rows", 20),
    ("200-rows", "Copies of 200 rows", 200),
):
    group.add(name, label, with_repeats, repeated)
