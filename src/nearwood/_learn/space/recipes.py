"""How many spaces a table gets, how they differ, and how long they train. Only the table's shape counts."""

from typing import NamedTuple


class Recipe(NamedTuple):
    hidden: int = 96
    deep: bool = True
    dropout: float = 0.15
    batch: int = 256
    feature_gate_pace: float = 12
    ramp_gate_pace: float = 4
    decay: float = 0.2


#: Quick gates and strong decay find the few columns and thresholds that matter. Slow gates suit tables in
#: which all columns do. No one recipe wins everywhere, and spaces that differ average better.
_SELECTIVE = Recipe()
_SMOOTH = Recipe(hidden=128, deep=False, feature_gate_pace=4, ramp_gate_pace=0, decay=0.05)
_RECIPES = _SELECTIVE, _SMOOTH, _SELECTIVE._replace(deep=False), _SMOOTH._replace(deep=True)

_LARGE_TABLE, _HUGE_TABLE, _WIDE_TABLE = 5000, 50_000, 1200
_BATCHES, _ROWS_PER_CLASS = (128, 256, 512), 8  # a step's work grows faster than its batch
_STEPS, _MOST_STEPS, _FEWEST_STEPS, _ROWS_PER_STEP = 1000, 3000, 200, 50
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 400_000, 20_000_000, 10_000


class Plan(NamedTuple):
    recipes: list[Recipe]
    steps: int  #: the most that a space takes
    rows: int  #: the most that it trains on; all rows vote


def plan_for(rows: int, features: int, classes: int) -> Plan:
    steps = min(max(rows // _ROWS_PER_STEP, _STEPS), _MOST_STEPS)
    steps = max(min(steps, steps * _WIDE_TABLE // features), _FEWEST_STEPS)
    most_rows = min(max(_MOST_CELLS // features, _FEWEST_ROWS), _MOST_ROWS)
    batches = _BATCHES[(rows > _LARGE_TABLE) + (rows > _HUGE_TABLE) :]
    batch = next((size for size in batches if size >= _ROWS_PER_CLASS * classes), batches[-1])
    recipes = [*_RECIPES, _SELECTIVE, _SELECTIVE]
    if rows > _LARGE_TABLE:
        # Many rows leave less room to overfit.
        recipes = [recipe._replace(decay=recipe.decay / 3, dropout=recipe.dropout / 3) for recipe in _RECIPES]
    return Plan([recipe._replace(batch=batch) for recipe in recipes], steps, most_rows)
