"""The Python examples in the manual run, page by page, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.cuda.devices import has_gpu

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name == "gpu.md" and not has_gpu():
        pytest.skip("needs a GPU")
    if page.name == "running-benchmarks.md":
        pytest.skip("its example is a template")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples_in(page):
        exec(compile(example, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
