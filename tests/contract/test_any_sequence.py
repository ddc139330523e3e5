"""Random sequences of every operation, against brute force."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.helpers.generators import FLOAT32_GENERATORS, GENERATORS, own_ids, queries_for, radii_for
from tests.helpers.invariants import check

names = st.sampled_from(sorted(FLOAT32_GENERATORS.keys() - {"halving"}))
sizes = st.sampled_from([0, 1, 2, 31, 33, 100, 300, 2500])
dtypes = st.sampled_from([np.float64, np.float32])


class Life(RuleBasedStateMachine):
    def __init__(self, checked, path):
        super().__init__()
        self.checked, self.path = checked, path

    @initialize(seed=st.integers(0, 1000), name=names, n=sizes, d=st.integers(1, 4), dtype=dtypes)
    def build(self, seed, name, n, d, dtype):
        self.rng, self.d = np.random.default_rng(seed), d
        ids = own_ids(self.rng, n) if seed % 3 == 1 else None
        self.index = self.checked(GENERATORS[name](self.rng, n, d).astype(dtype), sample=6, ids=ids)

    def new_ids(self, n):
        oracle = self.index.oracle
        return own_ids(self.rng, n, oracle.ids) if oracle.next_id is None else None

    def queries(self):
        points = self.index.oracle.points
        return queries_for(self.rng, points if len(points) else np.ones((1, self.d)), 6)

    def allowed(self, filtered):
        return self.rng.random(len(self.index.oracle)) < 0.3 if filtered else None

    @rule(name=names, n=sizes, dtype=dtypes)
    def insert_a_batch(self, name, n, dtype):
        self.index.insert(GENERATORS[name](self.rng, n, self.d).astype(dtype), self.new_ids(n))

    @rule(name=names, n=st.integers(1, 70))
    def insert_one_by_one(self, name, n):
        for point in GENERATORS[name](self.rng, n, self.d):
            self.index.insert(point, self.new_ids(1))

    @rule(name=names, old=sizes, new=st.sampled_from([0, 0, 0, 1, 50]), times=st.integers(1, 3))
    def upsert(self, name, old, new, times):
        held = self.index.oracle.ids
        ids = np.concatenate([self.rng.permutation(held)[:old], own_ids(self.rng, new, held)])
        for _ in range(times):
            self.index.upsert(GENERATORS[name](self.rng, len(ids), self.d), self.rng.permutation(ids))

    @rule(share=st.sampled_from([0.01, 0.3, 0.9, 1]), order=st.sampled_from(["oldest", "leftmost", "random"]))
    def remove_a_batch(self, share, order):
        ids, points = self.index.oracle.ids, self.index.oracle.points
        keys = {"oldest": ids, "leftmost": points[:, 0], "random": self.rng.random(len(ids))}
        self.index.remove(ids[np.argsort(keys[order])][: round(share * len(ids))])

    @rule(n=st.integers(1, 70))
    def remove_a_neighbourhood_one_by_one(self, n):
        for id_ in self.index.oracle.ranking(self.queries()[0], n)[1]:
            self.index.remove(id_)

    @rule()
    def refuse_bad_updates(self):
        held = self.index.oracle.ids
        unknown = self.index.oracle.next_id or own_ids(self.rng, 1, held)[0]
        with pytest.raises(ValueError):
            self.index.tree.remove([*held[:3], unknown])
        with pytest.raises(ValueError):
            self.index.tree.upsert(
                [[0.1] * self.d] * len(held[:3]) + [[np.nan] * self.d], [*held[:3], unknown]
            )
        with pytest.raises(ValueError):
            self.index.tree.insert([[0.1] * self.d, [np.nan] * self.d])

    @rule(k=st.sampled_from([1, 5, 20]), own=st.booleans(), filtered=st.booleans(), limited=st.booleans())
    def nearest(self, k, own, filtered, limited):
        queries = self.queries()
        limit = radii_for(self.rng, self.index.oracle, queries)[0] if limited else None
        self.index.nearest(None if own else queries, k, max_distance=limit, allowed=self.allowed(filtered))

    @rule(filtered=st.booleans())
    def farthest(self, filtered):
        self.index.farthest(self.queries(), 20, allowed=self.allowed(filtered))

    @rule(filtered=st.booleans())
    def search_ranges(self, filtered):
        queries, allowed = self.queries(), self.allowed(filtered)
        radii = radii_for(self.rng, self.index.oracle, queries, 1000)
        self.index.within(queries, radii, allowed=allowed)
        self.index.count_within(queries, radii, allowed=allowed)
        self.index.in_box(queries.min(axis=0), np.median(queries, axis=0))
        if len(self.index.oracle) < 200:
            self.index.pairs_within(radii[0])

    @rule(way=st.sampled_from(["file", "pickle", "deepcopy"]))
    def continue_with_a_copy(self, way):
        tree = self.index.tree
        if way == "file":
            tree.save(self.path)
            self.index.tree = type(tree).load(self.path)
        else:
            self.index.tree = pickle.loads(pickle.dumps(tree)) if way == "pickle" else copy.deepcopy(tree)

    @invariant()
    def the_tree_is_valid(self):
        check(self.index.tree)
        self.index.content()
        self.index.nearest(self.queries()[:2], 5)


@pytest.mark.needs("updates", "farthest", "ranges", "allowed", "own_points", "saving")
def test_any_sequence_of_operations(checked, tmp_path):
    run_state_machine_as_test(
        lambda: Life(checked, tmp_path / "tree"),
        settings=settings(max_examples=30, stateful_step_count=25, deadline=None, derandomize=True),
    )
