"""Seeded data. Each function returns (points, queries); a workload takes as many queries as it needs."""

import ast
import os
import re
import sysconfig
from functools import lru_cache
from pathlib import Path

import numpy as np

from benchmarks.registry import CACHE, ROOT, Skip, scaled

DATA = Path(os.environ.get("NEARWOOD_DATA", ROOT.parent / "shared" / "data"))
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
WORD_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def uniform(rng, n, d):
    return rng.random((n, d))


def gaussian(rng, n, d):
    return rng.standard_normal((n, d), np.float32)


def clustered(rng, n, d):
    """100 Gaussian clusters in the unit cube, with spreads from 0.003 to 0.1."""
    centres = rng.random((100, d), np.float32)
    spreads = np.geomspace(0.003, 0.1, 100, dtype=np.float32)
    member = rng.integers(100, size=n)
    return centres[member] + spreads[member, None] * gaussian(rng, n, d)


def low_rank(rng, n, d):
    """A randomly turned 4-D cube with a little noise."""
    return rng.random((n, 4)) @ rng.standard_normal((4, d)) + 1e-3 * gaussian(rng, n, d)


def curved(rng, n, d):
    """A 16-D Gaussian, bent through all axes: the kind of data on which graph indexes do well."""
    return np.tanh(gaussian(rng, n, 16) @ gaussian(rng, 16, d) / 4)


def any_lengths(rng, n, d):
    return gaussian(rng, n, d) * rng.lognormal(size=(n, 1))


def bytes_(rng, n, d):
    return rng.integers(256, size=(n, d), dtype=np.uint8)


def sparse(rng, n, d):
    return rng.random((n, d)) * (rng.random((n, d)) < 0.02)


def drifting(rng, n, d):
    """A slab that moves along the first axis as the rows go by."""
    points = rng.random((n, d))
    points[:, 0] = 0.02 * points[:, 0] + np.linspace(0, 2, n)
    return points


@lru_cache(maxsize=2)
def synthetic(shape, n, d, m=0, dtype=np.float64):
    n, m = scaled(n, least=2000), scaled(m)
    rows = shape(np.random.default_rng(0), n + m, d).astype(dtype, copy=False)
    return rows[:n], rows[n:]


@lru_cache(maxsize=1)
def in_tree_order(n):
    """Uniform points and queries, each in the order of a k-d tree's leaves: the kindest case for caches."""
    from scipy.spatial import cKDTree

    return tuple(rows[cKDTree(rows, balanced_tree=False).indices] for rows in synthetic(uniform, n, 3, n))


def grid(side):
    axis = np.arange(scaled(side), dtype=np.float64)
    points = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1).reshape(-1, 2)
    return points, points


def circle(n):
    angles = np.linspace(0, 2 * np.pi, scaled(n), endpoint=False)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    return points, points


def data_file(name):
    if not (DATA / name).exists():
        raise Skip(f"{name} is not in the folder named by NEARWOOD_DATA")
    return DATA / name


def _read(name):
    points = np.load(data_file(f"points/{name}.npz"))["points"]
    # Not every peer takes bytes; float32 holds them exactly and is the peers' fastest type.
    points = points.astype(np.float32) if points.dtype == np.uint8 else points
    return np.ascontiguousarray(points[: scaled(len(points), least=2000)])


@lru_cache(maxsize=2)
def real(name, queries=None):
    """A stored point set in its own order and dtype, queried with another or with itself."""
    points = _read(name)
    return points, _read(queries) if queries else points


def _hold_out(rows, m):
    rows = np.random.default_rng(0).permutation(rows)
    return rows[m:], rows[:m]


@lru_cache(maxsize=1)
def sift():
    return _hold_out(_read("siftsmall_base"), 1000)


@lru_cache(maxsize=1)
def optdigits():
    files = data_file("uci/optdigits.tra"), data_file("uci/optdigits.tes")
    return tuple(np.loadtxt(file, np.float32, delimiter=",", usecols=range(64)) for file in files)


def _docstring_sentences(count):
    sentences = set()
    for file in Path(sysconfig.get_path("stdlib")).rglob("*.py"):
        if {"site-packages", "dist-packages", "test", "tests"}.isdisjoint(file.parts):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    sentences.update(s for s in re.split(r"(?<=\.) ", text) if 20 <= len(s) <= 200)
    chosen = np.random.default_rng(0).permutation(sorted(sentences))[:count]
    return sorted(chosen.tolist(), key=len)  # batches of like lengths need little padding


def _embed(sentences):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer

    try:
        tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDING_MODEL, "tokenizer.json"))
        model = onnxruntime.InferenceSession(hf_hub_download(EMBEDDING_MODEL, "onnx/model_quantized.onnx"))
    except OSError as error:
        raise Skip(f"cannot download {EMBEDDING_MODEL}: {type(error).__name__}") from error
    encoder = tokenizer.compile()
    sums = []
    for start in range(0, len(sentences), 32):
        batch = encoder.encode_batch(sentences[start : start + 32], padding=Padding())
        ids = np.array([sentence.ids for sentence in batch], np.int64)
        mask = np.array([sentence.attention_mask for sentence in batch], np.int64)
        tokens = model.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums.append((tokens * mask[..., None]).sum(axis=1))
    vectors = np.concatenate(sums)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=1)
def sentence_embeddings():
    """Unit vectors of sentences from the standard library's docstrings, computed once and cached."""
    count = scaled(11_000, least=2000)
    path = CACHE / f"sentences-{count}.npy"
    if not path.exists():
        vectors = _embed(_docstring_sentences(count))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, vectors)
    return _hold_out(np.load(path), 1000)


@lru_cache(maxsize=1)
def word_vectors(n):
    """Up to 249,000 of the vectors that a language model learned for its words. Their lengths differ."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    try:
        path = hf_hub_download(WORD_MODEL, "model.safetensors")
    except OSError as error:
        raise Skip(f"cannot download {WORD_MODEL}: {type(error).__name__}") from error
    with safe_open(path, "numpy") as tensors:
        points, queries = _hold_out(tensors.get_tensor("embeddings.word_embeddings.weight"), 1000)
    return points[: scaled(n, least=2000)].copy(), queries.copy()
