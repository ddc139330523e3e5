"""Writing a file so that readers see the old content or the new, never a part."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay what it is
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()  # write through a symbolic link, as `open` does
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")  # a name has 255 bytes
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
