"""Prints pip constraints that pin each requirement of pyproject.toml to the lowest version that it allows.

Those have no wheels for newer Pythons, so on any but the oldest it prints none.
"""

import re
import sys
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
if project["requires-python"] != f">={sys.version_info.major}.{sys.version_info.minor}":
    raise SystemExit
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if floor := re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
    elif requirement in project["dependencies"]:
        raise SystemExit(f"the dependency {requirement} needs a lowest version")
