"""Runs the command line with faults put in: python -m tests.kafka.launcher PLAN ARGUMENT...

PLAN is JSON. Under "set" it has constants to change, by their full names. Under "fault" it has
`before`, `during` or `after` (a method), `call` (which call of it, from 1), `if` (an attribute
that must be true of the object for a call to count) and `signal` (which the process sends itself).
"""

import itertools
import json
import os
import pkgutil
import signal
import sys
import threading

from driftline.adapters.cli import main


def _owner(path):
    owner, name = path.rsplit(".", 1)
    return pkgutil.resolve_name(owner), name


def _inject(fault):
    owner, name = _owner(fault.get("before") or fault.get("during") or fault["after"])
    original, calls = getattr(owner, name), itertools.count(1)

    def strike(self):
        if ("if" not in fault or getattr(self, fault["if"])) and next(calls) == fault["call"]:
            os.kill(os.getpid(), signal.Signals[fault["signal"]])

    def faulty(self, *arguments, **options):
        if "before" in fault:
            strike(self)
        if "during" in fault:
            threading.Timer(0.002, strike, [self]).start()
        result = original(self, *arguments, **options)
        if "after" in fault:
            strike(self)
        return result

    setattr(owner, name, faulty)


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    for path, value in plan.get("set", {}).items():
        getattr(*_owner(path))  # a renamed constant must not pass unnoticed
        setattr(*_owner(path), value)
    if plan.get("fault"):
        _inject(plan["fault"])
    main(sys.argv[2:])
