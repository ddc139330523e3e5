"""What the report says of a fitted model."""

from typing import Any

import numpy as np

from ..._learn.model import Model
from ..settings import CHOICES


def settings_of(model: Model) -> dict[str, Any]:
    best, preparation = model.predictor.settings, model.predictor.preparation
    weights = np.array(best["column_weights"] or np.ones(len(preparation.kinds)))
    by_name: dict[str, float | list[float]] = {}
    for encoding, span in zip(preparation.encodings, preparation.spans, strict=True):
        if (weights[span] != 1).any():
            same = len(set(weights[span])) == 1
            by_name[encoding.name] = weights[span.start].item() if same else weights[span].tolist()
    plain = {"k": best["n_neighbors"], **{name: best[name] for name in CHOICES}, "column_weights": by_name}
    return plain | ({"blend": model.vote_shares} if best.get("learn_space") else {})


def facts_of(model: Model) -> dict[str, Any]:
    schema = model.schema.without_id()
    encodings = model.predictor.preparation.encodings
    results = model.search_results
    assert results is not None
    largest_first = sorted(dict.fromkeys(schema.origins), key=lambda column: -model.importances[column])
    others = model.settings | {"n_neighbors": None}
    scored = zip(results["params"], map(float, results["mean_test_score"]), strict=True)
    by_k = {tried["n_neighbors"]: score for tried, score in scored if tried | {"n_neighbors": None} == others}
    kinds = zip(encodings, schema.forms, strict=True)
    return {
        "settings": settings_of(model),
        "importances": {schema.inputs[column]: float(model.importances[column]) for column in largest_first},
        "score_by_k": by_k,
        "columns": {encoding.name: getattr(encoding, "method", form.notation) for encoding, form in kinds},
    }
