"""Build the static site with MyST."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from brainlib.book.layout import Book, BookError
from brainlib.book.staging import stage
from brainlib.book.terminal import ANSI_ESCAPE

THEME = Path(__file__).parent / "theme"
MYST_ERROR, MYST_WARNING = "⛔", "⚠"


def build_site(book: Book, edition: str, chapters: Sequence[str] = ()) -> Path:
    """Build an edition's site, or the published one, and return its first page.

    Any error fails the build. With `chapters`, errors in other pages are only reported.
    """
    modules = _install_theme(book)
    folder = book.build_folder(edition)
    project, html = folder / "project", folder / "html"
    required = [page for page in book.pages() if not chapters or page.stem in chapters]
    with FileLock(folder / "site.lock"):
        shutil.rmtree(project, ignore_errors=True)
        project.mkdir()
        stage(book, edition, project, required)
        errors = []
        for line in _run_myst(project, modules):
            named = line.replace(os.sep, "/")
            ours = not chapters or any(page.as_posix() in named for page in required)
            if line.startswith(MYST_ERROR) and ours:
                errors.append(line)
            elif line.startswith((MYST_ERROR, MYST_WARNING)):
                print(line, file=sys.stderr)
        if errors:
            raise BookError("\n".join([*errors, "The site was not built."]))
        shutil.rmtree(html, ignore_errors=True)
        (project / "_build" / "html").rename(html)
    return html / "index.html"


def _run_myst(project: Path, modules: Path) -> list[str]:
    """MyST's log. Without --strict it goes on after an error, so that one run shows them all."""
    # The template's render command must find this interpreter.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    run = subprocess.run(
        [sys.executable, "-m", "mystmd_py.main", "build", "--html", "--ci"],
        cwd=project,
        env={**os.environ, "PATH": path, "PYTHONUTF8": "1", "THEME_MODULES": str(modules)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    log = ANSI_ESCAPE.sub("", run.stdout)
    if run.returncode:
        raise BookError(f"{log}\nMyST failed, so the site was not built.")
    return log.splitlines()


def _install_theme(book: Book) -> Path:
    """MyST does not install a static template's packages, and our own folder may be read-only."""
    npm = shutil.which("npm")
    if npm is None:
        raise BookError("The site needs Node 20 or later, with npm: see https://nodejs.org.")
    folder = book.root / "_build" / "theme"
    wanted, installed = THEME / "package-lock.json", folder / "node_modules" / "installed.json"
    with FileLock(folder / "install.lock"):
        if not installed.is_file() or installed.read_bytes() != wanted.read_bytes():
            for name in ("package.json", wanted.name):
                shutil.copyfile(THEME / name, folder / name)
            command = [npm, "ci", "--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"]
            if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode:
                raise BookError(f"`npm ci` failed in {folder}, so the site was not built.")
            shutil.copyfile(wanted, installed)
    return installed.parent
