"""`python -m nearwood` is the `nearwood` command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
