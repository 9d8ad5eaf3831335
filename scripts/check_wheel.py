"""Build the wheel, and run the tests from it with the newest and the oldest dependencies.

Needs uv. Arguments go to pytest. Everything is installed in a temporary folder.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from environment import HEADLESS, ROOT, VIRTUAL_SCREEN, run_or_exit

PYTHON_CLASSIFIER = "Programming Language :: Python :: 3."


def passes(wheel: Path, python: str, resolution: str) -> bool:
    environment = wheel.parent / f"{python}-{resolution}"
    executable = str(environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    run_or_exit(["uv", "venv", "--python", python, str(environment)])
    install = ["uv", "pip", "install", "--python", executable]
    # The requirements come from pyproject.toml, since uv takes a wheel's own as indirect.
    requirements = ["--requirements", "pyproject.toml", "--extra", "test"]
    run_or_exit([*install, "--resolution", resolution, *requirements])
    run_or_exit([*install, "--no-deps", str(wheel)])
    # The clone's source must not stand in for the wheel.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [*(VIRTUAL_SCREEN if HEADLESS else []), executable, "-m", "pytest", *sys.argv[1:]]
    return subprocess.run(command, cwd=ROOT, env=variables).returncode == 0


if not shutil.which("uv"):
    sys.exit("This script needs uv. Install it with: pip install uv")
classifiers = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["classifiers"]
pythons = [line.split()[-1] for line in classifiers if line.startswith(PYTHON_CLASSIFIER)]
with tempfile.TemporaryDirectory() as folder:
    run_or_exit(["uv", "build", "--out-dir", folder])
    (built,) = Path(folder).glob("*.whl")
    cases = (pythons[-1], "highest"), (pythons[0], "lowest-direct")
    outcomes = {case: passes(built, *case) for case in cases}
for (version, versions), passed in outcomes.items():
    print(f"Python {version}, {versions} dependencies: {'passed' if passed else 'FAILED'}")
sys.exit(not all(outcomes.values()))
