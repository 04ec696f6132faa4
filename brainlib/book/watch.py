"""An IPython extension that notes every path that a chapter's cells touch, as they touch it.

Nothing has to be declared, so nothing can be forgotten. Each line of the journal is
`[aspect, path, state]`, or `[WRITTEN, path, null]` for what the run makes itself.
"""

import functools
import json
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import platformdirs

from brainlib.book.layout import SCHEDULER_VARIABLE, Book
from brainlib.book.states import Aspect, state_of
from brainlib.cache import cache_root
from brainlib.identity import PACKAGE, library_code

WRITTEN: Literal["written"] = "written"


class Journal:
    def __init__(self, file: Path, root: Path) -> None:
        self._file = file.open("ab", buffering=0)  # so that threads append whole lines
        self._root = root
        self._seen: set[tuple[str, str]] = set()
        self._thread = threading.local()  # `busy` hides the journal's own look at a file
        self._in_cell = False
        # Installed packages count by their versions, and caches hold nothing of their own.
        ignored = [sysconfig.get_path("stdlib"), *site.getsitepackages(), "/proc", "/sys", "/dev"]
        ignored += [str(cache_root())]
        # Nor does it matter where the work is done, which a scheduler file says.
        ignored += filter(None, map(os.environ.get, ["HF_HOME", SCHEDULER_VARIABLE]))
        ignored += [platformdirs.user_cache_dir(name) for name in ("huggingface", "matplotlib")]
        self._ignored = tuple(f"{Path(folder).absolute()}{os.sep}" for folder in ignored)

    def start_cell(self, _: object) -> None:
        self._in_cell = True
        # Both were read before the watch began.
        self.note("content", PACKAGE / "__init__.pyi")
        self.note("code", PACKAGE / "cache.py")

    def end_cell(self, _: object) -> None:
        self._in_cell = False

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        """See https://docs.python.org/3/library/audit_events.html."""
        if event == "exec" and arguments[0].co_filename.endswith(".py"):
            self.note("code", arguments[0].co_filename)
        elif event == "os.rename":
            self.note(WRITTEN, arguments[1])
        elif event == "os.mkdir" and not os.access(arguments[0], os.F_OK):
            self.note(WRITTEN, arguments[0])
        elif event in ("open", "os.listdir", "os.scandir"):
            caller = sys._getframe().f_back
            if caller and "importlib" in caller.f_code.co_filename:  # looking for a module
                return
            if event != "open":
                self.note("listing", arguments[0] or ".")
            else:
                writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
                self.note(WRITTEN if writes else "content", arguments[0])

    def asking(self, question: Callable[..., bool]) -> Callable[..., bool]:
        """Python audits no `exists`, yet a file that was missing matters once it appears."""

        @functools.wraps(question)
        def noted(path: Any, *args: Any, **kwargs: Any) -> bool:
            self.note("presence", path)
            return question(path, *args, **kwargs)

        return noted

    def note(self, aspect: Aspect | Literal["written"], path: Any) -> None:
        if not self._in_cell or getattr(self._thread, "busy", False):
            return
        if not isinstance(path, str | bytes | os.PathLike):  # a file that is open already
            return
        name = os.path.join(os.getcwd(), os.fsdecode(path))  # noqa: PTH109, PTH118 (a hot path)
        ours = name.startswith(f"{PACKAGE}{os.sep}")
        if (aspect, name) in self._seen or (
            f"{name}{os.sep}".startswith(self._ignored) and not ours
        ):
            return
        self._thread.busy = True
        try:
            if aspect == WRITTEN:
                self._write(aspect, name, None)
            elif aspect == "code" and ours:
                # With all that it could import: cached work stands in for code that never runs.
                for file, code in library_code(Path(name)).items():
                    self._write(aspect, str(file), code)
            else:
                self._write(aspect, name, state_of(aspect, Path(name), self._root))
        finally:
            self._thread.busy = False

    def _write(self, aspect: str, name: str, state: str | None) -> None:
        if (aspect, name) not in self._seen:
            self._seen.add((aspect, name))
            self._file.write(json.dumps([aspect, name, state]).encode() + b"\n")


def load_ipython_extension(shell: Any) -> None:
    journal = Journal(Path(shell.config.Watch.journal), Book.find().root)
    shell.events.register("pre_run_cell", journal.start_cell)
    shell.events.register("post_run_cell", journal.end_cell)
    sys.addaudithook(journal.audit)
    questions = {Path: ("exists", "is_file", "is_dir"), os.path: ("exists", "isfile", "isdir")}
    for owner, names in questions.items():
        for name in names:
            setattr(owner, name, journal.asking(getattr(owner, name)))
