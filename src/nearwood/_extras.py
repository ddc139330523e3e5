"""Says which extra to install when a part of the package lacks its libraries."""

from importlib.util import find_spec


def require(extra: str, part: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise missing(extra, part)


def missing(extra: str, part: str) -> ImportError:
    return ImportError(f'{part} needs more libraries; run: pip install "nearwood[{extra}]"')
