"""Runs one job on many items: in this process, in local worker processes, or on a Dask cluster."""

from reachlearn.executor.base import Executor, Failure, InProcess, Job, UnpicklableJobError

__all__ = ["Executor", "Failure", "Job", "UnpicklableJobError", "open_executor"]


def open_executor(job: Job, workers: int | str) -> Executor:
    """`workers` is 0 for this process, a number of processes, or the address of a Dask scheduler."""
    if isinstance(workers, str):
        from reachlearn.executor.cluster import Cluster

        return Cluster(job.create_portable_copy().serialize(), workers)
    if workers:
        from reachlearn.executor.local import Processes

        return Processes(job.serialize(), workers, type(job).__module__)
    return InProcess(job)
