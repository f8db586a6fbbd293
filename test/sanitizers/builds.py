"""Builds the runtime with sanitizers, into a virtual environment that holds nothing else."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_OTHER_SOURCES = ("dialects", "passes", "python", "tools", "test")
# A test may ask for more memory than there is. Beside ASan, GCC's UBSan writes only to stderr,
# which a test may drop, so it aborts and ASan logs that.
_SANITIZER_OPTIONS = {
    "asan": "allocator_may_return_null=1:handle_abort=1:detect_stack_use_after_return=0",
    "ubsan": "abort_on_error=1",
    "tsan": "allocator_may_return_null=1:die_after_fork=0:atexit_sleep_ms=0"
    f":suppressions={Path(__file__).resolve().with_name('foreign_races.txt')}",
}


@dataclass(frozen=True)
class Build:
    folder: Path
    sanitizers: tuple[str, ...]  # as `-fsanitize` names them
    library: str  # which must be the first that a process loads
    modules: tuple[str, ...]  # CMake's targets, beside the C library
    flags: str = ""

    @property
    def objects(self):
        return self.folder / "objects"

    @property
    def package(self):
        return self.folder / "packages" / "sporec_runtime"

    @property
    def reports(self):
        return self.folder / "reports"

    def make(self, jobs):
        self._compile(jobs)
        self._install()
        self._wrap_the_c_compiler()
        shutil.rmtree(self.reports, ignore_errors=True)
        self.reports.mkdir()

    def python(self, *arguments, **options):
        """Runs Python there, with `subprocess.run`'s options."""
        # The sanitizer finds the C++ library's functions only if that is there from the start.
        libraries = [_compilers_file(name) for name in (self.library, "libstdc++.so")]
        environment = {
            **os.environ,
            **{f"{name.upper()}_OPTIONS": self._options(name) for name in _SANITIZER_OPTIONS},
            "LSAN_OPTIONS": "detect_leaks=0",  # CPython frees little at exit
            "LD_PRELOAD": " ".join(libraries),
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": "",
            "OPENBLAS_NUM_THREADS": "1",
            "SPOREC_NUM_THREADS": "3",
        }
        command = [self.folder / "bin" / "python", *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, check=False, **options)

    def take_reports(self):
        """What the sanitizers have written since the last call, in any process."""
        paths = sorted(self.reports.iterdir())
        texts = [path.read_text(errors="replace") for path in paths]
        for path in paths:
            path.unlink()
        return "".join(texts)

    def _options(self, name):
        return f"{_SANITIZER_OPTIONS[name]}:log_path={self.reports / name}"

    def _compile(self, jobs):
        settings = {
            "SPOREC_SANITIZE": ",".join(self.sanitizers),
            "CMAKE_CXX_COMPILER": "g++",
            "CMAKE_CXX_FLAGS": self.flags,
            "SKBUILD": "ON",  # with the Python modules
            "Python_EXECUTABLE": sys.executable,
        }
        environment = {  # pip may have brought CMake, pybind11 and nlohmann-json
            **os.environ,
            "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
            "CMAKE_PREFIX_PATH": ":".join(sys.path),
        }
        defined = [f"-D{name}={value}" for name, value in settings.items()]
        for arguments in (
            ["-S", ROOT / "runtime", "-B", self.objects, *defined],
            ["--build", self.objects, f"-j{jobs}", "--target", "sporec", *self.modules],
        ):
            subprocess.check_call(["cmake", *arguments], env=environment, stdout=subprocess.DEVNULL)

    def _install(self):
        """Other packages are found on this interpreter's path, but an editable install is not."""
        venv.create(self.folder, symlinks=True)
        shutil.rmtree(self.package, ignore_errors=True)
        sources, ignored = ROOT / "runtime", shutil.ignore_patterns("*.so", "include", "lib")
        shutil.copytree(sources / "sporec_runtime", self.package, ignore=ignored)
        shutil.copytree(sources / "include", self.package / "include")
        (self.package / "lib").mkdir()
        shutil.copy(self.objects / "libsporec.so", self.package / "lib")
        for module in self.objects.glob("_native*.so"):
            shutil.copy(module, self.package)
        path = [self.package.parent, *(ROOT / name for name in _OTHER_SOURCES), *sys.path[1:]]
        site = Path(sysconfig.get_path("purelib", "venv", {"base": self.folder}))
        (site / "path.pth").write_text("".join(f"{folder}\n" for folder in path))

    def _wrap_the_c_compiler(self):
        """A test's C program gets the sanitizers, and finds leaks, even with no environment."""
        header, wrapper = self.folder / "options.h", self.folder / "bin" / "cc"
        line = 'const char *__{}_default_options(void) {{ return "{}"; }}\n'
        header.write_text("".join(line.format(x, self._options(x)) for x in _SANITIZER_OPTIONS))
        command = ["gcc", f"-fsanitize={','.join(self.sanitizers)}", "-include", str(header)]
        wrapper.write_text(f'#!/bin/sh\nLD_PRELOAD= exec {shlex.join(command)} "$@"\n')
        wrapper.chmod(0o755)


def _compilers_file(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
