"""Time nearwood against its peers, checking their answers against each other."""

import argparse
import sys
import time
import traceback
from fnmatch import fnmatchcase

from benchmarks import report
from benchmarks.registry import Skip, groups, options


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="groups or workloads, such as 'build*'")
    parser.add_argument("--list", action="store_true", help="name the workloads and run nothing")
    parser.add_argument(
        "--write", action="store_true", help="store the results and redraw docs/benchmarks.md"
    )
    parser.add_argument(
        "--scale", type=float, default=1.0, help="shrink the data by this factor, such as 0.02"
    )
    parser.add_argument(
        "--reuse-peers", action="store_true", help="take the peers' times from an earlier run"
    )
    arguments = parser.parse_args()
    if arguments.write and (arguments.reuse_peers or arguments.scale != 1):
        parser.error("--write needs fresh times at full size, so it takes neither --reuse-peers nor --scale")
    if not arguments.scale > 0:
        parser.error("--scale must be positive")
    everything = [(group, workload) for group in groups() for workload in group.workloads]
    for pattern in arguments.patterns:
        if not any(matches(pattern, *pair) for pair in everything):
            parser.error(f"nothing matches {pattern!r}; --list gives the names")
    return arguments, [pair for pair in everything if any(matches(p, *pair) for p in arguments.patterns)]


def matches(pattern, group, workload):
    return fnmatchcase(group.name, pattern) or fnmatchcase(workload.name, pattern)


def main():
    arguments, chosen = parse_arguments()
    if arguments.list:
        print("\n".join(f"{workload.name:40}{workload.label}" for _, workload in chosen))
        return 0
    options.scale, options.reuse_peers = arguments.scale, arguments.reuse_peers
    rows, failed, start = {}, [], time.monotonic()
    try:
        for group, workload in chosen:
            options.workload = workload.name
            print(f"{time.monotonic() - start:4.0f} s  {workload.name:38} ", end="", flush=True)
            try:
                row = report.as_row(workload, workload.run())
            except Skip as reason:
                print(f"skipped: {reason}")
            except Exception:
                print(f"FAILED\n{traceback.format_exc()}")
                failed.append(workload.name)
            else:
                _, ours, rival, result, target = report.cells(row)
                print(f"{result:>17} {target:8} {ours:>9}" + (f" against {rival}" if rival else ""))
                if arguments.write:
                    rows[workload.name] = row | {"machine": report.machine(group.packages, group.device)}
            if rows and workload is group.workloads[-1]:  # so that a killed run loses one group at most
                report.write(rows)
    finally:
        if rows:  # an interrupted run keeps what it measured
            report.write(rows)
    print(f"{time.monotonic() - start:4.0f} s  " + (f"failed: {', '.join(failed)}" if failed else "done"))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
