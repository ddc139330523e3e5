"""Vectors for which boxes stop pruning, and the choice between the two engines."""

from functools import partial

import numpy as np

from benchmarks import data
from benchmarks.measure import Contender, compare, in_new_process, time_finalists, time_ours
from benchmarks.peers import CPU_FEATURES, EUCLIDEAN, SCANS, Faiss, Metric, Nearwood, SklearnBrute
from benchmarks.races import build, describe, search, searcher
from benchmarks.registry import Group, Skip, at_most, faster

AVX2_IS_WIDEST = "avx2" in CPU_FEATURES and not CPU_FEATURES & {"avx512f", "avxvnni"}
AVX2_ONLY = {
    "NEARWOOD_CPU": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}
# A matrix product in float32 misranks near-ties, and needs a fair-sized batch to show its speed.
RULES = {"tolerance": 1e-4, "trial": 1 / 8}


def vectors(shape, n, d, m):
    return partial(data.synthetic, shape, n, d, m, np.float32)


BATCHES = {
    "gaussian-16": ("Gaussian", vectors(data.gaussian, 1_000_000, 16, 500), (10,)),
    "gaussian-32": ("Gaussian", vectors(data.gaussian, 100_000, 32, 2000), (10, 100)),
    "gaussian-128": ("Gaussian", vectors(data.gaussian, 100_000, 128, 1000), (10, 100)),
    "gaussian-128-1M": ("Gaussian", vectors(data.gaussian, 1_000_000, 128, 256), (10,)),
    "gaussian-784": ("Gaussian", vectors(data.gaussian, 30_000, 784, 1000), (10,)),
    "gaussian-1536": ("Gaussian", vectors(data.gaussian, 10_000, 1536, 1000), (10, 100)),
    "clustered-32": ("Clustered", vectors(data.clustered, 100_000, 32, 2000), (10,)),
    "clustered-384": ("Clustered", vectors(data.clustered, 50_000, 384, 1000), (10, 100)),
    "sift": ("SIFT", data.sift, (10, 100)),
    "optdigits": ("optdigits", data.optdigits, (10, 100)),
    "sentences": ("Sentence embeddings", data.sentence_embeddings, (10, 100)),
}


def batch(name, k):
    # Within a tight cluster the product loses most of its digits.
    looser = {"tolerance": 1e-2} if name.startswith("clustered") else {}
    return search(BATCHES[name][1], "nearest", k, peers=SCANS, **RULES | looser)


def batch_on_the_widest(name, k):
    if AVX2_IS_WIDEST:
        raise Skip("this CPU has nothing wider than AVX2; see scan-avx2")
    return batch(name, k)


def batch_on_avx2(name, k):
    if "avx2" not in CPU_FEATURES:
        raise Skip("this CPU has no AVX2")
    return batch(name, k) if AVX2_IS_WIDEST else in_new_process(partial(batch, name, k), AVX2_ONLY)


def auto_against_engines(shape, d):
    points, queries = vectors(shape, 50_000, d, 2000)()

    def engine(algorithm):
        contender = searcher(points, queries, "nearest", 10, EUCLIDEAN, Nearwood, {"algorithm": algorithm})
        contender.prepare(0)()  # loads the kernels
        return contender._replace(name=algorithm, setting="")

    engines = time_finalists([engine("tree"), engine("scan")])
    result = compare(describe(points, queries), *time_ours(engine("auto")), engines, tolerance=0)
    result.value = 1 / result.value
    return result


def auto_from_the_start(shape, d, searches):
    """Builds inside the timing, so that probing the data and any change of engine are paid for."""
    points, queries = vectors(shape, 50_000, d, 2000)()

    def engine(algorithm):
        def run():
            index = Nearwood(points, algorithm=algorithm)
            return np.concatenate([index.nearest(part, 10) for part in np.array_split(queries, searches)])

        run()  # loads the kernels
        return Contender(algorithm, "", lambda _: run)

    engines = time_finalists([engine("tree"), engine("scan")])
    result = compare(describe(points, queries), *time_ours(engine("auto")), engines, tolerance=0)
    result.value = 1 / result.value
    return result


widest = Group(
    "scan-batch",
    "High dimensions, batches",
    "The peers are FAISS flat and scikit-learn's brute force. "
    "FAISS runs under the fastest `OPENBLAS_CORETYPE`. "
    f"The embeddings are {data.EMBEDDING_MODEL}'s, of sentences from Python's standard-library docstrings.",
    faster(3),
    order=40,
)
on_avx2 = Group("scan-avx2", "High dimensions, batches, both sides on AVX2", "", faster(1.5), order=40)
for name, (label, _, ks) in BATCHES.items():
    for k in ks:
        widest.add(f"{name}-k{k}", f"{label}, k={k}", batch_on_the_widest, name, k)
        on_avx2.add(f"{name}-k{k}", f"{label}, k={k}", batch_on_avx2, name, k)

group = Group("scan-one-query", "High dimensions, one query per call", "", faster(3), order=40)
for name, most in (("gaussian-128", 64), ("sift", 500), ("sentences", 300)):
    label, source, _ = BATCHES[name]
    group.add(name, f"{label}, k=10", search, source, "one_by_one", 10, peers=[Faiss], most=most, **RULES)

for key, peer, times in (("sklearn", SklearnBrute, 5), ("faiss", Faiss, 2)):
    title = f"High dimensions, Manhattan, against {peer.name}"
    group = Group(f"scan-manhattan-{key}", title, "", faster(times), order=40)
    for name, most in (("gaussian-128", 128), ("sift", 1000)):
        label, source, _ = BATCHES[name]
        rules = RULES | {"peers": [peer], "metric": Metric("manhattan"), "most": most}
        group.add(name, f"{label}, k=10", search, source, "nearest", 10, **rules)

group = Group("scan-build", "High dimensions, build plus 1,000 queries", "", faster(1.5), order=40)
for name in ("gaussian-32", "gaussian-128", "gaussian-784", "sift", "sentences"):
    label, source, _ = BATCHES[name]
    group.add(name, f"{label}, k=10", build, source, then_query=1000, k=10, peers=[Faiss], **RULES)

from_the_start = Group(
    "auto-fresh",
    "Choice of engine, from the build on",
    'The time to build and search at k=10 with `algorithm="auto"`, over that of the better of `"tree"` and '
    '`"scan"`, so lower is better. Probing the data and changing engine are included.',
    at_most(1.25, "x"),
    order=40,
)
group = Group(
    "auto",
    "Choice of engine, once settled",
    "The same for the search alone, after an untimed run in which the engine may have changed.",
    at_most(1.25, "x"),
    order=40,
)
for shape, label, dimensions in (
    (data.uniform, "Uniform", (2, 8, 12, 16, 64)),
    (data.clustered, "Clustered", (4, 16, 64)),
    (data.low_rank, "4 intrinsic dimensions", (16, 64)),
):
    for d in dimensions:
        group.add(f"{shape.__name__}-{d}", label, auto_against_engines, shape, d)
        for searches, calls in (1, "one call"), (200, "200 calls"):
            name = f"{shape.__name__}-{d}-{searches}"
            from_the_start.add(name, f"{label}, {calls}", auto_from_the_start, shape, d, searches)
