"""Runs one command, and turns what goes wrong into a short message."""

import signal
import sys
from collections.abc import Sequence

import click

from .._tables.wording import TooFew
from .app import app
from .terminal import note


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status. A failure that the user can mend takes a line or two."""
    try:
        status = app(list(arguments) or ["--help"], prog_name="nearwood", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.ClickException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "nearwood")
        note(f"Error: {error.format_message()}")
        note(f"See {command} --help")
        return error.exit_code
    except (KeyboardInterrupt, click.Abort):
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 1
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        advice = " Check the name and folder." if isinstance(error, FileNotFoundError) else ""
        note(f"Error: {where}{error.strerror or error}.{advice}")
    except MemoryError:
        note("Error: there is not enough memory. Use fewer rows or columns.")
    except TooFew as error:
        cures = {"groups": "See --group.", "times": "See --time."}
        cure = cures.get(error.things, "Add rows, lower --k, or hold none out with --test-size 0.")
        note(f"Error: There are too few {error.things}: {error}. {cure}")
    except (ValueError, ImportError) as error:  # the library's own messages also name cause and cure
        note(f"Error: {error}")
    return 1
