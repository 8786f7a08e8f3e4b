"""Writing and hashing files safely."""

import hashlib
import json
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from deconfound.errors import InputError

PARTIAL = ".partial"


def home() -> Path:
    """The folder for what a machine keeps across studies: open data, and a cluster node's weights."""
    if chosen := os.environ.get("DECONFOUND_HOME"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deconfound"


def partial_beside(path: Path) -> Path:
    """A new, hidden name in the same folder, for work in progress."""
    return path.absolute().with_name(f".{uuid.uuid4().hex}{PARTIAL}")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which becomes `path` only once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_beside(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Deletes the partial files of killed processes. A live writer touches its file more often than hourly."""
    for path in folder.glob(f".*{PARTIAL}"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 3600:
                path.unlink()


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(*parts: object) -> str:
    """A 128-bit key for any JSON-like parts."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def file_name(name: str) -> str:
    """A user's name as one safe path component. Names that differ stay different."""
    safe = re.sub(r"[^\w.-]+", "_", name).strip("._-")[:60]
    return safe if safe == name else f"{safe or 'study'}-{digest(name)[:6]}"


def require_writable(folder: Path, option: str) -> None:
    """Checks that the folder can be made and written to, without making it."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        problem = "is not writable" if existing.is_dir() else "is not a folder"
        raise InputError(f"cannot write to {folder}: {existing} {problem}. Choose another with {option}.")


def vanishes_with_container(path: Path) -> bool:
    """Whether this is the project's image, and no mount lies under the path."""
    place = path.resolve()
    return "DECONFOUND_IMAGE" in os.environ and not any(map(is_mount, [place, *place.parents][:-1]))


def is_mount(path: Path) -> bool:
    """`os.path.ismount` misses a bind mount from the same disk."""
    with suppress(OSError):
        points = {line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()}
        return os.fsencode(path).replace(b" ", rb"\040") in points
    return os.path.ismount(path)
