"""What a path is like now, in each of the ways that a chapter's run can depend on it."""

import os
from pathlib import Path
from typing import Literal

import xxhash

from brainlib.identity import code_hash

Aspect = Literal["code", "content", "listing", "presence"]


def state_of(aspect: Aspect, path: Path, root: Path) -> str:
    """Text that changes whenever that aspect of the path does. `root` is the book's folder."""
    try:
        if aspect == "code":
            return code_hash(path.read_bytes())
        if aspect == "listing":
            return xxhash.xxh3_64_hexdigest(repr(sorted(map(str, path.iterdir()))).encode())
        status = path.stat()
        if path.is_dir():
            return "folder"
        if aspect == "presence" or not path.is_file():
            return "file"
        # Git and publishing rewrite the book's own files unchanged. Scans are too many to read.
        if str(path).startswith(f"{root}{os.sep}"):
            return xxhash.xxh3_64_hexdigest(path.read_bytes())
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    except (OSError, SyntaxError, ValueError):
        return "absent"
