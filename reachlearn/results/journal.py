"""The append-only file that answers go to as they return. Holding it is also the lock on the result file."""

import fcntl
import json
import os
import re
import struct
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reachlearn.answers import Answers
from reachlearn.arrays import Array
from reachlearn.errors import InputError
from reachlearn.results.ledger import Batch, Ledger
from reachlearn.results.result import encode_infinities

_FRAME = struct.Struct("<IQI")  # bytes of text, bytes of arrays, checksum of both
_SYNC_SECONDS = 1.0
_RECORD_START = re.compile(rb'\{"(?:about|batch|key)": ')


def journal_path(output: Path) -> Path:
    return output.with_name(output.name + ".journal")


def has_records(output: Path) -> bool:
    """An empty journal is all that a run leaves if it is killed as it starts."""
    try:
        return journal_path(output).stat().st_size > 0
    except FileNotFoundError:
        return False


class Busy(InputError):
    """Another process is writing this result."""


class Journal:
    def __init__(self, output: Path) -> None:
        self.path = journal_path(output)
        while True:
            try:
                self._file = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
            except OSError as error:
                raise InputError(f"cannot write {output}: {error.strerror}") from None
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._file)
                raise Busy(f"another run is writing {output}; wait for it, or stop it") from None
            if os.fstat(self._file).st_nlink:  # else its last holder removed it while we waited
                break
            os.close(self._file)
        self._synced = 0.0

    def cut(self, length: int) -> None:
        os.ftruncate(self._file, length)

    def close(self, remove: bool) -> None:
        if remove or not os.fstat(self._file).st_size:
            self.path.unlink(missing_ok=True)
        fcntl.flock(self._file, fcntl.LOCK_UN)  # a child that the user's code forked shares the descriptor
        os.close(self._file)

    def note_about(self, about: dict[str, Any]) -> None:
        self._append({"about": about}, {}, copy_count=2)

    def note_batch(self, batch: Batch) -> None:
        self._append({"batch": batch.header}, {"": batch.points, **batch.frozen}, copy_count=2)

    def note_answers(self, batch: Batch, rows: Array, answers: Answers, seconds: dict[str, float]) -> None:
        self._append({"key": batch.key, "seconds": seconds}, {"": rows, **answers.columns()})

    def _append(self, record: dict[str, Any], arrays: dict[str, Array], copy_count: int = 1) -> None:
        """A record that later ones depend on is written twice, so that damage to one copy loses nothing."""
        texts = {name: array.tolist() for name, array in arrays.items() if array.dtype.kind in "UO"}
        numbers = {name: array for name, array in arrays.items() if name not in texts}
        layout = [(name, array.dtype.str, array.shape) for name, array in numbers.items()]
        text = json.dumps({**record, "texts": texts, "arrays": layout}).encode()
        body = b"".join([text, *(array.tobytes() for array in numbers.values())])
        pending = memoryview((_FRAME.pack(len(text), len(body) - len(text), zlib.crc32(body)) + body) * copy_count)
        while pending:
            pending = pending[os.write(self._file, pending) :]
        if time.monotonic() - self._synced > _SYNC_SECONDS:  # so, every answer of a slow oracle
            os.fsync(self._file)
            self._synced = time.monotonic()


@dataclass(frozen=True)
class _Record:
    fields: dict[str, Any]
    arrays: dict[str, Array]
    start: int  # byte offsets in the journal
    end: int


def _parse_record(content: bytes, start: int) -> _Record | None:
    """Return the record at offset `start`, or None if it is incomplete or fails its checksum."""
    text_size, array_size, checksum = _FRAME.unpack_from(content, start)
    end = start + _FRAME.size + text_size + array_size
    if end > len(content) or zlib.crc32(body := memoryview(content)[start + _FRAME.size : end]) != checksum or not body:
        return None
    fields, offset = json.loads(bytes(body[:text_size])), text_size
    arrays = {name: np.array(value, object) for name, value in fields["texts"].items()}
    for name, kind, shape in fields["arrays"]:
        arrays[name] = np.frombuffer(body, kind, int(np.prod(shape)), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    return _Record(fields, arrays, start, end)


def _parse_records(content: bytes) -> Iterator[_Record]:
    """Yield the intact records. After a damaged one, the search goes on at the next text that starts a record."""
    offset = _FRAME.size
    while match := _RECORD_START.search(content, offset):
        if record := _parse_record(content, match.start() - _FRAME.size):
            yield record
        offset = record.end + _FRAME.size if record else match.end()


def _read_journal(output: Path) -> bytes:
    try:
        return journal_path(output).read_bytes()
    except FileNotFoundError:  # not tested for first, since a run may end at any moment
        return b""


def starts_run(output: Path) -> bool:
    """Return True if the journal holds its run from the start, and so needs no result file."""
    first = next(_parse_records(_read_journal(output)), None)
    return first is not None and "replaces" in first.fields.get("about", ())


def _has_whole_frame(content: bytes, start: int) -> bool:
    """A frame that is cut short, or only zeros, is what a kill or a full disk leaves. A whole one was damaged."""
    if len(content) - start < _FRAME.size:
        return False
    text_size, array_size, _ = _FRAME.unpack_from(content, start)
    return text_size > 0 and start + _FRAME.size + text_size + array_size <= len(content)


def _apply_metadata(output: Path, ledger: Ledger | None, metadata: dict[str, Any]) -> Ledger:
    if ledger and metadata["id"] == ledger.about["id"]:
        ledger.about = metadata
        return ledger
    if ledger and not metadata.get("replaces"):
        raise InputError(f"{journal_path(output)} belongs to another run than {output}; move one of them away")
    if "replaces" not in metadata:
        raise InputError(f"{journal_path(output)} continues a result file that is missing: put {output} back")
    return Ledger(metadata)


def _apply_samples(output: Path, ledger: Ledger | None, record: _Record) -> None:
    fields, arrays = record.fields, record.arrays
    if ledger and "batch" in fields:
        batch = Batch(**fields["batch"], points=arrays.pop(""), frozen=arrays)
        if batch.key in ledger.batches or batch.start == ledger.size(batch.table):
            ledger.batches.setdefault(batch.key, batch)
            return
    elif ledger and (key := tuple(fields["key"])) in ledger.batches:
        ledger.batches[key].put(arrays.pop(""), Answers(**arrays))
        ledger.about["seconds"] = fields["seconds"]
        return
    raise InputError(
        f"{journal_path(output)} is damaged, or continues another state of {output}: the record at byte "
        f"{record.start:,} depends on one that is missing. Restore both files from a copy, or cut the journal to that "
        "length to resume without the later results"
    )


def replay(output: Path, ledger: Ledger | None) -> tuple[Ledger | None, int]:
    """Return the stored ledger with the journal's records applied, and the offset at which the last record ends.

    Damaged records are skipped, and counted in the ledger's `damaged_records`. Their samples are pending again.
    """
    content, length, damaged_count = _read_journal(output), 0, 0
    for record in _parse_records(content):
        damaged_count += record.start > length
        if "about" in record.fields:
            metadata = record.fields["about"]
            ledger = _apply_metadata(output, ledger, metadata | {"config": encode_infinities(metadata["config"])})
        else:
            _apply_samples(output, ledger, record)
        length = record.end
    damaged_count += _has_whole_frame(content, length)
    if ledger and damaged_count:
        ledger.about["damaged_records"] = max(damaged_count, ledger.about.get("damaged_records", 0))
    return ledger, length
