"""Sent as `python -c`: unpacks the agent unless an intact copy is there, then starts it.

Keep the syntax old enough for any Python 3 to get as far as reporting its version.
"""

import hashlib
import json
import os
import sys

MARK = "harness-says "
STORE_NAME = "harness-store"
CREATED_LIST = "created-folders.json"


def folder_digest(folder: str) -> str:
    paths = []
    for parent, _, names in os.walk(folder):
        if "__pycache__" not in parent:
            paths += [os.path.join(parent, name) for name in names]
    digest = hashlib.sha256()
    for path in sorted(paths):
        with open(path, "rb") as file:
            digest.update(file.read())
    return digest.hexdigest()[:16]


def tell(**facts: object) -> None:
    print("\n" + MARK + json.dumps(facts), flush=True)


def make_store(store: str) -> None:
    """Notes which parent folders did not exist, so that `clean` removes those and no others."""
    created, parent = [], os.path.dirname(store)
    while not os.path.exists(parent):
        created.append(parent)
        parent = os.path.dirname(parent)
    os.makedirs(store, mode=0o700, exist_ok=True)
    if created:
        with open(os.path.join(store, CREATED_LIST), "w") as file:
            json.dump(created, file)


def unpack(archive: bytes, folder: str, digest: str) -> None:
    import io
    import shutil
    import tempfile
    import zipfile

    os.makedirs(os.path.dirname(folder), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as scratch:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch + "/agent")
        if os.path.exists(folder) and folder_digest(folder) != digest:
            shutil.rmtree(folder, ignore_errors=True)
        try:
            os.rename(scratch + "/agent", folder)
        except OSError:
            if folder_digest(folder) != digest:  # else another deploy got there first
                raise


def main(workdir: str, digest: str) -> None:
    if sys.hexversion < 0x03090000:
        return tell(old_python=sys.version.split()[0])
    store = os.path.join(os.path.abspath(os.path.expanduser(workdir)), STORE_NAME)
    folder = os.path.join(store, "agents", digest)
    try:
        make_store(store)
        if folder_digest(folder) != digest:
            tell(send_agent=True)
            size_bytes = int(sys.stdin.buffer.readline() or 1)
            archive = sys.stdin.buffer.read(size_bytes)
            if len(archive) < size_bytes:
                return None
            unpack(archive, folder, digest)
        os.utime(folder)
    except OSError as error:
        return tell(unwritable=error.strerror)
    sys.path[0] = folder
    from harness.agent.server.main import serve

    tell(ready=True)
    return serve(store, folder, os.path.join(store, CREATED_LIST))


if __name__ == "__main__":
    main(*sys.argv[1:])
