"""What users saved with release 0.2.0 opens whole, and answers as that release did."""

import io
import json
import pickle
import re
from importlib import import_module

import pytest

from tests.released.needs import skip_unless_it_can_load
from tests.released.questions_0_2 import FILES, answers_of, ask_command, load

ANSWERS = json.loads((FILES / "answers.json").read_text())
COMMAND_ANSWERS = {name: found.pop("command") for name, found in ANSWERS.items() if "command" in found}
PUBLIC_MODULES = "nearwood", *(f"nearwood.{name}" for name in ("cuda", "dask", "numba", "scipy", "sklearn"))
DECIMAL = re.compile(r"(\d+[.,]\d+)")


@pytest.fixture(autouse=True)
def as_many_voters_listed_as_then(monkeypatch):
    monkeypatch.setattr("nearwood.cli.reports.explanations._MOST_BLENDED_VOTERS_SHOWN", 50)


def differences(found, expected, tolerance, place=""):
    """Later releases may add keys. A decimal within text may also be off by one in its last digit."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            yield from differences(found.get(key, "is missing"), item, tolerance, f"{place}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for at, item in enumerate(expected):
            yield from differences(found[at], item, tolerance, f"{place}/{at}")
    elif type(found) is not type(expected) or not is_close(found, expected, tolerance):
        yield f"{place}: {found!r:.200}, not {expected!r:.200}"


def is_close(found, expected, tolerance):
    if isinstance(expected, float):
        return found == pytest.approx(expected, rel=tolerance, abs=tolerance / 100, nan_ok=True)
    if not isinstance(expected, str):
        return found == expected
    ours, theirs = DECIMAL.split(found), DECIMAL.split(expected)
    return ours[::2] == theirs[::2] and all(
        float(a.replace(",", "."))
        == pytest.approx(float(b.replace(",", ".")), tolerance, 1.1 / 10 ** len(re.split("[.,]", b)[1]))
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )


def assert_same(found, expected, name):
    # Learned coordinates are rounded to float32, which another CPU may do the other way.
    wrong = list(differences(found, expected, 1e-5 if "learned" in name else 1e-9))
    assert not wrong, "\n".join(wrong[:12])


def loaded(name):
    skip_unless_it_can_load(name)
    return load(FILES / name)


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("nearwood"):
            assert module in PUBLIC_MODULES and name in import_module(module).__all__
        return super().find_class(module, name)


def test_every_file_has_answers():
    stored = {path.name for path in FILES.iterdir() if not path.name.startswith("new-")}
    assert stored == {*ANSWERS, "answers.json"}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_as_when_it_was_saved(name):
    assert_same(answers_of(loaded(name), name), ANSWERS[name], name)


@pytest.mark.parametrize("name", ANSWERS)
def test_pickled_again_it_names_only_public_classes_and_answers_the_same(name):
    value = PublicUnpickler(io.BytesIO(pickle.dumps(loaded(name)))).load()
    assert_same(answers_of(value, name), ANSWERS[name], name)


@pytest.mark.parametrize("name", COMMAND_ANSWERS)
def test_the_command_predicts_and_explains_as_it_did(name):
    assert_same(ask_command(FILES / name), COMMAND_ANSWERS[name], name)


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.endswith((".nearwood", ".model"))])
def test_saved_again_it_answers_the_same(name, tmp_path):
    loaded(name).save(path := tmp_path / name)
    assert_same(answers_of(load(path), name), ANSWERS[name], name)
    if name in COMMAND_ANSWERS:
        assert_same(ask_command(path), COMMAND_ANSWERS[name], name)


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.endswith(".model")])
def test_an_old_model_has_novelty_and_gives_up_rows(name):
    model = loaded(name)
    shares = model.novelty(None)
    assert 0 <= shares.min() < shares.max() <= 1
    gone = model.voters(None)[-1].rows[0]
    voters = pickle.loads(pickle.dumps(model.remove_rows(gone))).voters(None)
    assert len(voters) == len(shares) - 1 and not any(gone in each.rows for each in voters)
