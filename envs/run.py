"""Create the pinned environment in .venv if it is missing or outdated, then run a command in it.

python3 envs/run.py snakemake
python3 envs/run.py pytest
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PINS = ROOT / "envs" / "pins.txt"


def list_requirements() -> list[str]:
    """Return the arguments of `pip install` for this platform."""
    is_intel_mac = sys.platform == "darwin" and platform.machine() == "x86_64"
    has_onnxruntime = sys.version_info < ((3, 14) if is_intel_mac else (3, 15))
    arguments = ["--editable", ".[test,pretrained]" if has_onnxruntime else ".[test]"]
    if is_intel_mac or sys.version_info >= (3, 15):
        print("The pins do not cover this platform, so they are not used.", file=sys.stderr)
        return arguments
    return [*arguments, "--constraint", str(PINS.relative_to(ROOT))]


def install_environment() -> None:
    """Install the pinned packages, unless the requirements are unchanged since the last time."""
    requirements = PINS.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    digest_path, digest = ENVIRONMENT / "installed", hashlib.sha256(requirements).hexdigest()
    if digest_path.exists() and digest_path.read_text() == digest:
        return
    print(f"Installing the pinned packages into {ENVIRONMENT}", file=sys.stderr, flush=True)
    python = ENVIRONMENT / "bin" / "python"
    venv.create(ENVIRONMENT, with_pip=not python.with_name("pip").exists(), symlinks=True)
    installers = [[str(python), "-m", "pip", "install"]]
    # uv is faster, but it does not read pip's configuration, so pip remains the fallback.
    if shutil.which("uv"):
        compile_options = ["--compile-bytecode"] if sys.dont_write_bytecode else []
        installers.insert(0, ["uv", "pip", "install", "--python", str(python), *compile_options])
    arguments = ["--quiet", *list_requirements()]
    if all(subprocess.call([*installer, *arguments], cwd=ROOT) for installer in installers):
        sys.exit("The packages could not be installed. pip's message above says why.")
    digest_path.write_text(digest)


def main(command: list[str]) -> None:
    """Replace this process with `command`, in the environment."""
    if sys.version_info < (3, 11):  # noqa: UP036 (this file runs before pip can check)
        sys.exit("earmark requires Python 3.11 or newer.")
    if sys.platform == "win32":
        sys.exit("earmark runs on Linux and macOS. On Windows, use WSL 2 (`wsl --install`).")
    if not command:
        sys.exit(__doc__)
    os.environ["PATH"] = f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}"
    install_environment()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
