"""The Python examples in the manual run, page by page, and its links lead somewhere."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cuda.devices import has_gpu

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def write_districts(rng):
    districts = pd.DataFrame(rng.random((200, 3)), columns=["longitude", "latitude", "median_income"])
    districts["ocean_proximity"] = rng.choice(["INLAND", "NEAR BAY"], 200)
    districts.assign(median_house_value=5e5 * districts.median_income).to_csv("housing.csv", index=False)


def write_scan(rng):
    scan = pytest.importorskip("laspy").create()
    scan.x, scan.y, scan.z = np.vstack([rng.random((3000, 3)) * [99, 99, 1], rng.normal(50, 2, (99, 3))]).T
    scan.write("autzen_trim.las")


#: Small stand-ins for the public files that these pages ask the reader to download.
DOWNLOADS = {"table-walkthrough.md": write_districts, "scan-walkthrough.md": write_scan}


@pytest.mark.parametrize("page", [page for page in PAGES if examples_in(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, rng):
    if page.name == "gpu.md" and not has_gpu():
        pytest.skip("needs a GPU")
    if page.name == "running-benchmarks.md":
        pytest.skip("its example is a template")
    monkeypatch.chdir(tmp_path)
    if page.name in DOWNLOADS:
        DOWNLOADS[page.name](rng)
    names = {"__name__": "__main__"}
    for example in examples_in(page):
        exec(compile(example, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
