"""The harness's folder on a target: files by content hash, agents and runtimes."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from typing import Callable

from harness.agent.frames import AgentError

_KINDS = ("files", "agents", "runtimes")
_RESUMABLE_BYTES = 500_000


def sha256_of(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()


def unpack_wheels(paths: Iterable[str], folder: str) -> None:
    import zipfile

    os.makedirs(folder, exist_ok=True)
    for path in paths:
        with zipfile.ZipFile(path) as wheel:
            for member in wheel.infolist():
                member.filename = re.sub(r"^[^/]+\.data/(purelib|platlib)/(?=.)", "", member.filename)
                unpacked = wheel.extract(member, folder)
                if member.external_attr >> 16 & 0o100:  # some packages run programs of their own
                    os.chmod(unpacked, 0o755)


class Store:
    def __init__(self, root: str, created_list: str) -> None:
        """`created_list` is the file that names the folders that were made to hold the store."""
        self.root = root
        self._created_list = created_list
        self.files_dir = os.path.join(root, "files")
        # Named by host: boards that share a home folder do not share a lock.
        self._incoming = os.path.join(root, "incoming-" + os.uname().nodename)
        self._unfinished = os.path.join(root, "unfinished-" + os.uname().nodename)
        self._owns_incoming = False

    def open(self) -> None:
        """Call with the board's lock held: any partial file is then left from a deploy that died."""
        self._owns_incoming = True
        self.discard_incoming()
        for folder in (self._incoming, self._unfinished, *(os.path.join(self.root, kind) for kind in _KINDS)):
            os.makedirs(folder, exist_ok=True)

    def discard_incoming(self) -> None:
        if self._owns_incoming:
            shutil.rmtree(self._incoming, ignore_errors=True)

    def runtime_dir(self, name: str) -> str:
        return os.path.join(self.root, "runtimes", name)

    def missing(self, keys: list[str]) -> list[str]:
        """Checks content, since a power cut can leave a damaged file under a good name."""
        present = set(os.listdir(self.files_dir))
        absent = []
        for key in keys:
            path = os.path.join(self.files_dir, key)
            if key in present and key.startswith(sha256_of(path)):
                os.utime(path)
            else:
                absent.append(key)
        return absent

    def received_bytes(self, sizes: dict[str, int]) -> dict[str, int]:
        """How much of each an interrupted copy has left here. What it left of other files is removed."""
        found = dict.fromkeys(sizes, 0)
        for entry in os.scandir(self._unfinished):
            if entry.stat().st_size < sizes.get(entry.name, 0):
                found[entry.name] = entry.stat().st_size
            else:
                os.remove(entry.path)
        return found

    def put(self, key: str, size_bytes: int, take: Callable[[int], Iterator[memoryview]]) -> None:
        """`take` gives that many of the file's remaining bytes."""
        partial = os.path.join(self._unfinished if size_bytes >= _RESUMABLE_BYTES else self._incoming, key)
        digest = hashlib.sha256()
        try:
            with open(partial, "ab") as file:
                received_bytes = file.tell()
                for chunk in take(size_bytes - received_bytes):
                    digest.update(chunk)
                    file.write(chunk)
            if not key.startswith(sha256_of(partial) if received_bytes else digest.hexdigest()):
                raise AgentError("A file changed while it was being copied. Run the command again.")
        except Exception:
            _remove(partial)
            raise
        os.replace(partial, os.path.join(self.files_dir, key))

    def install_wheels(self, name: str, keys: list[str]) -> None:
        partial, paths = os.path.join(self._incoming, name), [os.path.join(self.files_dir, key) for key in keys]
        unpack_wheels(paths, partial)
        for path in paths:
            os.remove(path)
        _remove(self.runtime_dir(name))
        os.rename(partial, self.runtime_dir(name))

    def prune(self, limit_bytes: int, in_use: set[str]) -> None:
        """Removes what was used longest ago until the store fits; what is in use always stays."""
        entries = [entry for kind in _KINDS for entry in os.scandir(os.path.join(self.root, kind))]
        sizes = {entry.path: _size_bytes(entry) for entry in entries}
        excess = sum(sizes.values()) - limit_bytes
        for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime) if excess > 0 else ():
            if excess > 0 and entry.name not in in_use:
                _remove(entry.path)
                excess -= sizes[entry.path]

    def remove_all(self) -> int:
        freed_bytes = sum(_size_bytes(entry) for entry in os.scandir(self.root))
        created = []
        with contextlib.suppress(OSError, ValueError), open(self._created_list) as file:
            created = json.load(file)
        shutil.rmtree(self.root)
        for folder in created:
            with contextlib.suppress(OSError):  # it holds someone else's files by now
                os.rmdir(folder)
        return freed_bytes


def _size_bytes(entry: os.DirEntry[str]) -> int:
    try:
        if entry.is_dir(follow_symlinks=False):
            return sum(_size_bytes(child) for child in os.scandir(entry.path))
        return entry.stat(follow_symlinks=False).st_size
    except FileNotFoundError:  # a waiting deploy's scratch folder
        return 0


def _remove(path: str) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path)
    elif os.path.exists(path):
        os.remove(path)
