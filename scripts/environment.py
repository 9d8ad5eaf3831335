"""Set up `.venv` and, on Linux, what Qt needs. Uses only the standard library."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
HEADLESS = sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY"))
VIRTUAL_SCREEN = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24"]
VIRTUAL_SCREEN_PACKAGES = "xvfb xauth libgl1-mesa-dri libglx-mesa0 fonts-dejavu-core"
QT_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0"
)


def run_python(*arguments: str) -> None:
    """Set up what is missing, run the environment's Python on a screen, and exit as it does."""
    if sys.version_info < (3, 15):  # noqa: UP036 (this script may meet any Python)
        sys.exit("napari-srhyper needs Python 3.15 or later.")
    if shutil.which("apt-get"):
        install_debian_packages()
    if HEADLESS and not shutil.which("xvfb-run"):
        sys.exit("There is no screen. Install Xvfb and Mesa with your package manager.")
    install_project()
    screen = VIRTUAL_SCREEN if HEADLESS else []
    sys.exit(subprocess.run([*screen, PYTHON, *arguments], cwd=ROOT).returncode)


def install_debian_packages() -> None:
    wanted = QT_PACKAGES.split() + (VIRTUAL_SCREEN_PACKAGES.split() if HEADLESS else [])
    if not importlib.util.find_spec("ensurepip"):
        wanted.append(f"python3.{sys.version_info.minor}-venv")
    installed = installed_debian_packages()
    if not (missing := [name for name in wanted if name not in installed]):
        return
    commands = [
        ["apt-get", "update"],
        ["apt-get", "install", "--yes", "--no-install-recommends", *missing],
    ]
    if os.geteuid() != 0:
        line = " && ".join(f"sudo {shlex.join(command)}" for command in commands)
        sys.exit(f"Some system packages are missing. Run this, then try again:\n\n    {line}")
    for command in commands:
        run_or_exit(command, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})


def installed_debian_packages() -> set[str]:
    """Their names and the names that they provide, since releases rename libraries."""
    columns = "--showformat=${db:Status-Status} ${Package} ${Provides}\n"
    rows = subprocess.check_output(["dpkg-query", "--show", columns], text=True).splitlines()
    words = (row.replace(",", " ").split() for row in rows)
    return {name for status, *names in words if status == "installed" for name in names}


def install_project() -> None:
    wanted, stamp = (ROOT / "pyproject.toml").read_bytes(), VENV / "installed.toml"
    version = f"version = {sys.version_info.major}.{sys.version_info.minor}."
    is_other_python = (config := VENV / "pyvenv.cfg").exists() and version not in config.read_text()
    if stamp.exists() and stamp.read_bytes() == wanted and not is_other_python:
        return
    print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
    venv.create(VENV, clear=is_other_python, with_pip=True, symlinks=os.name != "nt")
    run_or_exit([str(PYTHON), "-m", "pip", "install", "--quiet", "--editable", ".[test,lint]"])
    stamp.write_bytes(wanted)


def run_or_exit(command: list[str], env: "dict[str, str] | None" = None) -> None:  # noqa: UP037
    if subprocess.run(command, cwd=ROOT, env=env).returncode:
        sys.exit(f"Set-up stopped, because this command failed: {shlex.join(command)}")
