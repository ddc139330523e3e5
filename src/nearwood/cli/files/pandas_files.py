"""What pandas keeps in a Parquet file's metadata: a frame's index, and what its periods count."""

import json
import re

import numpy as np
import pyarrow as pa

_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")
_WEEKDAYS = "SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"  # from 28 December 1969, which is day -4
#: NumPy's unit for each frequency that pandas spells another way, now or before version 2.2.
_UNITS = {"A": "Y", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def _period_texts(counts: np.ndarray, frequency: str) -> np.ndarray:
    """As pandas prints them. A period is stored as its number, counted from 1970."""
    unit, _, ending = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return (1970 + counts // 4).astype(str) + "Q" + (1 + counts % 4).astype(str)
    if unit == "W":
        last_days = (7 * counts + _WEEKDAYS.index(ending) - 4).astype("M8[D]")
        return (last_days - 6).astype(str) + "/" + last_days.astype(str)
    if unit == "B":
        return np.busday_offset(np.datetime64(0, "D"), counts).astype(str)
    times = counts.astype(f"M8[{_UNITS.get(unit, unit)}]")
    return np.strings.replace((times.astype("M8[m]") if unit in ("h", "H") else times).astype(str), "T", " ")


def with_periods_as_text(field: pa.Field, column: pa.Array) -> pa.Array:
    if isinstance(column.type, pa.ExtensionType):  # pandas is loaded, and has claimed its types
        name, details = column.type.extension_name.encode(), column.type.__arrow_ext_serialize__()
    else:
        metadata = field.metadata or {}
        name, details = metadata.get(b"ARROW:extension:name"), metadata.get(b"ARROW:extension:metadata")
    if name != b"pandas.period":
        return column
    counts = getattr(column, "storage", column)
    texts = _period_texts(counts.fill_null(0).to_numpy(), json.loads(details)["freq"])
    return pa.array(texts, mask=counts.is_null().to_numpy(zero_copy_only=False))


def with_index_first(stored: pa.Table) -> tuple[pa.Table, list[str]]:
    """The columns as in the frame's CSV file, and the names made up for levels of the index that had none.

    An index that only counts the rows from 0 is left out.
    """
    described = stored.schema.pandas_metadata or {}
    names = {column.get("field_name"): column["name"] for column in described.get("columns", ())}
    levels = described.get("index_columns") or list(filter(_UNNAMED.fullmatch, stored.column_names))
    made_up = []
    for at, level in reversed(list(enumerate(levels))):
        # Another program may have dropped rows or columns, and passed the metadata on.
        steps = range(level["start"], level["stop"], level["step"]) if isinstance(level, dict) else None
        if steps is not None and len(steps) == len(stored):
            values = pa.chunked_array([np.arange(steps.start, steps.stop, steps.step)])
            field, name = pa.field("", values.type), level["name"]
        elif level in stored.column_names:
            field, values, name = stored.field(level), stored[level], names.get(level, level)
            stored = stored.drop_columns(level)
        else:
            continue
        is_named = name is not None and not _UNNAMED.fullmatch(str(name))
        if not is_named and len(levels) == 1 and values.equals(pa.chunked_array([np.arange(len(values))])):
            continue
        title = str(name) if is_named else "index" if len(levels) == 1 else f"level_{at}"
        while title in stored.column_names:
            title += "_index"
        made_up += [] if title == str(name) else [title]
        stored = stored.add_column(0, field.with_name(title), values)
    return stored, made_up
