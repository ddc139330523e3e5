"""Time nearwood against its peers, checking their answers against each other."""

import argparse
import math
import sys
import time
import traceback
from fnmatch import fnmatchcase

from benchmarks import report, results
from benchmarks.registry import Skip, Target, groups, options


def parse_arguments():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        default=["*"],
        help="groups or workloads, such as 'build*', in the order to run",
    )
    add("--list", action="store_true", help="show the stored results beside their targets, and run nothing")
    add("--write", action="store_true", help="store each result as it comes, and redraw the pages at the end")
    add("--resume", action="store_true", help="pass over what is stored for this commit and machine")
    add("--minutes", type=float, default=math.inf, help="start no workload after this long")
    add("--commit", help="the commit that was installed; by default, the last that changed src/")
    add("--scale", type=float, default=1.0, help="shrink the data by this factor, such as 0.02")
    add("--reuse-peers", action="store_true", help="take the peers' times from an earlier run")
    arguments = parser.parse_args()
    if arguments.write and (arguments.reuse_peers or arguments.scale != 1):
        parser.error("--write needs fresh times at full size, so it takes neither --reuse-peers nor --scale")
    if not arguments.scale > 0:
        parser.error("--scale must be positive")
    chosen = {}
    everything = [(group, workload) for group in groups() for workload in group.workloads]
    for pattern in arguments.patterns:
        matching = {pair[1].name: pair for pair in everything if matches(pattern, *pair)}
        if not matching:
            parser.error(f"nothing matches {pattern!r}; --list gives the names")
        chosen |= matching
    return arguments, list(chosen.values())


def matches(pattern, group, workload):
    return fnmatchcase(group.name, pattern) or fnmatchcase(workload.name, pattern)


def meets_target(row):
    return Target(**row["target"]).met_by(row["value"])


def against_target(row):
    target = Target(**row["target"])
    goal = f"{'≤' if target.is_limit else '≥'} {target.value:g}{'' if meets_target(row) else ' MISSED'}"
    ours = results.duration(row["seconds"]) if row["seconds"] else ""
    beside = f"against {results.rival(row)}" if row["peers"] else row["size"]
    return f"{results.with_unit(row['value'], target.unit):>20} {goal:14} {ours:>9} {beside}"


def list_stored(chosen):
    stored = results.load()
    for _, workload in chosen:
        row = stored.get(workload.name)
        outcome = f"{row['commit']:8} {against_target(row)}" if row else "not measured"
        print(f"{workload.name:38} {outcome}")
    rows = [stored[workload.name] for _, workload in chosen if workload.name in stored]
    print(f"{sum(map(meets_target, rows))} of {len(rows)} stored results meet their target.")


def measure(chosen, arguments):
    """Run the workloads, and return the names of those that failed."""
    commit = arguments.commit or (results.source_commit() if arguments.write or arguments.resume else "")
    stored, failed, start = results.load(), [], time.monotonic()
    for group, workload in chosen:
        began, earlier = time.monotonic(), stored.get(workload.name)
        if began - start > 60 * arguments.minutes:
            print(f"Out of time before {workload.name}. --resume goes on from there.")
            break
        options.workload = workload.name
        print(f"{began - start:4.0f} s  {workload.name:38} ", end="", flush=True)
        try:
            if arguments.resume and earlier and results.is_from(earlier, commit, group):
                raise Skip("already measured")
            result = workload.run()
            row = results.as_row(group, workload, result, commit, time.monotonic() - began)
        except Skip as reason:
            print(f"skipped: {reason}")
        except Exception:
            print(f"FAILED\n{traceback.format_exc()}")
            failed.append(workload.name)
        else:
            print(against_target(row), flush=True)
            if arguments.write:
                results.save(results.merged(results.load(), group, workload.name, row), groups())
    print(f"{time.monotonic() - start:4.0f} s  " + (f"failed: {', '.join(failed)}" if failed else "done"))
    return failed


def main():
    arguments, chosen = parse_arguments()
    if arguments.list:
        list_stored(chosen)
        return 0
    options.scale, options.reuse_peers = arguments.scale, arguments.reuse_peers
    try:
        return 1 if measure(chosen, arguments) else 0
    finally:
        if arguments.write:
            report.write()


if __name__ == "__main__":
    sys.exit(main())
