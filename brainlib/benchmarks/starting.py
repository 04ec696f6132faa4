"""How long Python takes to get going."""

import subprocess
import sys


def run_python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)
