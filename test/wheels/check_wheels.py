"""Takes both distributions through cibuildwheel's steps on this machine, with no container.

For each it builds the sdist and from that the wheel, audits and repairs the wheel, has twine check
both, installs the wheel in a new environment, and runs the configured test command there. The
wheel is for this Python and this machine's glibc. Nothing is uploaded.
"""

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = {"sporec-runtime": ROOT / "runtime", "sporec": ROOT}


def run(*command, tools=None, cwd=ROOT):
    """Runs a command of that folder, by default this Python's, where no clone can be imported."""
    path = os.pathsep.join([str(tools or sysconfig.get_path("scripts")), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    print("$", shlex.join(map(str, command)), flush=True)
    if subprocess.run(command, cwd=cwd, env=environment | {"PATH": path}, check=False).returncode:
        sys.exit(f"{command[0]} failed")


def build(package, folder):
    """The sdist, and the repaired wheel."""
    run(sys.executable, "-m", "build", "--outdir", folder, package)
    (sdist,), (built,) = folder.glob("*.tar.gz"), folder.glob("*.whl")
    run("auditwheel", "show", built)
    run("auditwheel", "repair", "--wheel-dir", folder / "repaired", built)
    (wheel,) = folder.glob("repaired/*manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        # auditwheel copies in each library that manylinux does not promise. zlib is promised.
        if copied := [name for name in archive.namelist() if ".libs/" in name]:
            sys.exit(f"{wheel.name} needs more than the system's libraries: {copied}")
    return sdist, wheel


def install_and_test(package, wheel, folder):
    settings = tomllib.loads((package / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
    command = settings["test-command"].format(project=shlex.quote(str(ROOT)))
    tools = folder / "venv/bin"
    run(sys.executable, "-m", "venv", tools.parent)
    run("pip", "install", "--quiet", "--only-binary=:all:", wheel, tools=tools)
    run("sh", "-c", command, tools=tools, cwd=folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PACKAGES, help="check one distribution")
    only = parser.parse_args().only
    passed = []
    for package in [PACKAGES[only]] if only else PACKAGES.values():
        for architecture in ("x86_64", "aarch64"):
            run("cibuildwheel", "--print-build-identifiers", "--archs", architecture, package)
        with tempfile.TemporaryDirectory() as folder:
            sdist, wheel = build(package, Path(folder))
            run("twine", "check", "--strict", sdist, wheel)
            install_and_test(package, wheel, Path(folder))
            passed += [
                f"{file.name}, {file.stat().st_size / 1e6:.2f} MB" for file in (sdist, wheel)
            ]
    print("Passed:", *passed, sep="\n  ")


if __name__ == "__main__":
    main()
