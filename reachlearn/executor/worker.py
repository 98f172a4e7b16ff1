"""The main script of a worker process: `python worker.py DESCRIPTOR`, where DESCRIPTOR is a socket to its owner.

The owner sends the start-up settings and the pickled job. The worker then says when it is ready for each item, and
replies to it. Only the standard library is imported before `sys.path` is set, so it runs the owner's reachlearn.
"""

import importlib
import itertools
import os
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from types import FunctionType


def _reduce_main_definition(_: ForkingPickler, value: object) -> object:
    """Pickle the owner's `__main__` definitions by value, since a pool that the job starts cannot import them."""
    import cloudpickle

    if isinstance(value, FunctionType | type) and value.__module__ == "__main__":
        return cloudpickle.loads, (cloudpickle.dumps(value),)
    return NotImplemented


def serve_items(connection: Connection) -> None:
    """Load the job, then evaluate items until the owner closes `connection`."""
    sys.path[:], sys.argv[:], tempfile.tempdir, job_module = connection.recv()
    sys.stdout = sys.stderr  # standard output is for results alone
    ForkingPickler.reducer_override = _reduce_main_definition  # type: ignore[assignment]

    import cloudpickle
    from threadpoolctl import threadpool_limits

    from reachlearn.executor.base import guarded

    importlib.import_module(job_module)  # before the job arrives, which may be much later
    job = guarded(cloudpickle.loads, connection.recv_bytes())
    for item_count in itertools.count():
        with suppress(BaseException):  # the item meets the same fault, and reports it
            job.warm_up()
        if not item_count:
            threadpool_limits(1)
        connection.send(None)
        item = connection.recv()
        try:
            outcome = guarded(job, item) if callable(job) else job
        except KeyboardInterrupt:
            outcome = KeyboardInterrupt()
        connection.send(outcome)


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    with suppress(EOFError, ConnectionError):
        serve_items(Connection(int(sys.argv[1])))
