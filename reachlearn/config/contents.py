"""The content of a named file and its digest. An SQLite database includes the changes in its write-ahead log (WAL)."""

import hashlib
from contextlib import closing
from pathlib import Path

from reachlearn.errors import InputError

_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_PREFIX = "sqlite:"


def read_content(path: Path) -> bytes:
    """Return the bytes of a file; for an SQLite database, the bytes that it would have after a checkpoint."""
    return _serialize_database(path) if _has_pending_wal(path) else path.read_bytes()


def digest(path: Path) -> str:
    """Return the SHA-256 of `read_content(path)` in hexadecimal."""
    return hashlib.sha256(_serialize_database(path)).hexdigest() if _has_pending_wal(path) else _hash_file(path)


def compute_stored_digest(path: Path) -> str:
    """Return the digest that a result stores. For a database, a prefix records that it covers the WAL."""
    return (_SQLITE_PREFIX if _is_database(path) else "") + digest(path)


def matches_digest(path: Path, expected: str) -> bool:
    """Return True if `path` is unchanged. A database's digest without the prefix may cover its main file alone."""
    if digest(path) == expected.removeprefix(_SQLITE_PREFIX):
        return True
    return _has_pending_wal(path) and _hash_file(path) == expected


def is_database_sidecar(path: Path) -> bool:
    """Return True for the transient `-wal` and `-shm` files of an SQLite database."""
    stem, _, suffix = path.name.rpartition("-")
    return suffix in ("wal", "shm") and _is_database(path.parent / stem)


def _hash_file(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _has_pending_wal(path: Path) -> bool:
    wal = Path(f"{path.resolve()}-wal")
    return wal.is_file() and wal.stat().st_size > 0 and _is_database(path)


def _serialize_database(path: Path) -> bytes:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            return database.serialize()
    except (sqlite3.Error, MemoryError) as error:
        raise InputError(
            f"cannot read {path} with its write-ahead log ({error}); run 'PRAGMA wal_checkpoint(TRUNCATE)' on it"
        ) from None
