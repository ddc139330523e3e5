"""Drug-like molecules, enumerated as chemists make them, and their Morgan fingerprints from RDKit."""

# ruff: noqa: SIM905 (a list of these pieces would take a line for each)

from functools import lru_cache

import numpy as np

from benchmarks.registry import CACHE, scaled

BITS, QUERIES = 2048, 500
# Pieces of SMILES. Each bonds to the piece before it by its first atom, and a ring has a place for a group.
RINGS = """
    c1ccc({})cc1 c1cc({})ccc1 c1c({})cc(cc1) c1cc({})c(cc1) c1ccc(cc1{}) c1ncc({})cc1 c1cnc(c({})c1)
    c1nc({})nc(c1) c1cc({})c(s1) c1cc({})c(o1) c1nc({})c(s1) c1nc({})c(o1) c1c({})nn(c1) c1nc({})n(n1)
    c1cc({})n(n1) C1CC({})N(CC1) C1CCN(C({})C1) C1CC({})N(C1) N1CC({})N(CC1) C1CC({})C(CC1) C1C({})C1
    C1C({})N(C1) C1OC({})CN(C1) C1C({})C(=O)N(C1) c1cc2c({})cn(c2cc1) c1cc2nc({})n(c2cc1)
    c1cc2c({})cc(nc2cc1) c1nc2cc({})c(cc2s1) c1nc({})c2cc(ccc2n1) c1cc2C({})CN(Cc2cc1) c1cc2c({})c(oc2cc1)
    c1nc({})c2ncn(c2n1) c1cc2c({})cc(cc2cc1) C1CC2C({})C(C1)N2 c1cn2c({})c(nc2cc1) c1c({})c(=O)n(cc1)
""".split()
LINKS = """
    - - - C CC CCC O OC CO N NC CN N(C) S C(=O) C(=O)N C(=O)N NC(=O) NC(=O) C(=O)NC CC(=O)N NC(=O)C NC(=O)N
    S(=O)(=O)N NS(=O)(=O) S(=O)(=O) C(C) C(O) C=C C#C OCC OCCO C(=O)O NC(=O)CS C(=O)N(C) C(C)NC(=O) OCC(=O)N
    CCNC(=O)
""".split()
GROUPS = """
    F F Cl Cl Br I C C C CC CCC C(C)C C(C)(C)C CC(C)C O OC OC OCC OC(C)C OC(F)F OC(F)(F)F C(F)(F)F C#N N NC
    N(C)C NC(C)=O C(N)=O C(=O)O C(=O)OC C(=O)OCC C(C)=O S(C)(=O)=O S(N)(=O)=O SC [N+](=O)[O-] CO CCO CCN
    CN(C)C COC C3CC3 C3CCCC3 N3CCOCC3 N3CCCC3 N3CCN(C)CC3 c3ccccc3 c3ccncc3 c3cccs3 Cc3ccccc3 Oc3ccccc3
    n3ccnc3 c3nnn[nH]3
""".split()
GROUPS += ["[H]"] * 25


def analogues(rng):
    """A series: one chain of rings, in which each member has a few other groups or links."""
    kinds = [GROUPS, *[RINGS, GROUPS, LINKS] * rng.choice([1, 2, 3, 4, 5], p=[0.05, 0.35, 0.4, 0.15, 0.05])]
    kinds[-1] = GROUPS
    lead = [rng.integers(len(kind)) for kind in kinds]
    for _ in range(min(int(rng.lognormal(2, 1.2)) + 1, 500)):
        parts = [
            kind[rng.integers(len(kind)) if rng.random() < (0.4 if kind is GROUPS else 0.1) else usual]
            for kind, usual in zip(kinds, lead, strict=True)
        ]
        rings = (parts[at].format(parts[at + 1]) + parts[at + 2] for at in range(1, len(parts), 3))
        yield f"C({parts[0]}){''.join(rings)}"


@lru_cache(maxsize=1)
def fingerprints(n):
    """Of different molecules, in no order, with radius 2 and packed into bytes. The queries are held out."""
    from rdkit import Chem, rdBase
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    count = scaled(n, least=2000) + QUERIES
    if not (path := CACHE / f"fingerprints-{count}.npy").exists():
        rng, morgan, found = np.random.default_rng(0), GetMorganGenerator(2, fpSize=BITS), {}
        with rdBase.BlockLogs():
            while len(found) < count:
                for molecule in filter(None, map(Chem.MolFromSmiles, analogues(rng))):
                    found[np.packbits(morgan.GetFingerprintAsNumPy(molecule)).tobytes()] = None
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(
            path, rng.permutation(np.frombuffer(b"".join(found), np.uint8).reshape(len(found), -1)[:count])
        )
    rows = np.load(path)
    return rows[QUERIES:], rows[:QUERIES]
