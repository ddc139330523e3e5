"""Runs the tests that are installed with another library, against the classes that replace its own."""

import sys
from fnmatch import fnmatchcase

import pytest


class ExpectedFailures:
    """Reasons by the name of a test, or by a pattern for some of its cases. Passing one is a failure.

    A name that the installed version of the library lacks is ignored.
    """

    def __init__(self, reasons):
        self.reasons = reasons

    def pytest_collection_modifyitems(self, items):
        for item in items:
            for pattern, reason in self.reasons.items():
                if item.originalname == pattern or fnmatchcase(item.name, pattern):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def run(arguments, expected_failures, *plugins):
    options = ["-q", "--override-ini=addopts=", "-p", "no:cacheprovider", "--disable-warnings", *sys.argv[1:]]
    sys.exit(pytest.main([*options, *map(str, arguments)], [ExpectedFailures(expected_failures), *plugins]))
