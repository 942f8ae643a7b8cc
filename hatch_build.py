"""Build the C kernels for each instruction set, and fetch what a live page runs on.

Without the first the package is only slower. Without the second, all works but `export FILE.html`.

python hatch_build.py    # does both in place
"""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

FOLDER = "src/glassformer/kernels"
FLAGS = "-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-pthread"
_AVX512 = "-mfma -mavx512bw -mavx512dq -mavx512vl"
_X86 = {
    "avx2": "-mavx2 -mfma -mf16c",
    "avx-vnni": "-mavx2 -mfma -mf16c -mavxvnni",
    "avx512": _AVX512,
    "avx512-vnni": f"{_AVX512} -mavx512vnni",
    "amx": f"{_AVX512} -mavx512vnni -mamx-tile -mamx-int8 -mamx-bf16",
}
_ARM = {"neon": "-march=armv8.2-a+dotprod"}
SETS = {"x86_64": _X86, "aarch64": _ARM, "arm64": _ARM}

RUNTIME = "src/glassformer/render/page/live/runtime"
# By npm package: each file's name here, its path there, and its SHA-256
RUNTIME_FILES = {
    "onnxruntime-web@1.31.1": [
        (
            "onnxruntime.mjs",
            "dist/ort.wasm.bundle.min.mjs",
            "51bd7168175767324ab0acfcfc4ca94a096a3826e3ebac9ccc4f195eb865f8dd",
        ),
        (
            "onnxruntime.wasm",
            "dist/ort-wasm-simd-threaded.wasm",
            "4b884c203b0fa48d057be3332c65513ff85aa3c5bddd6946acc0fab7ecda001d",
        ),
    ],
    "@huggingface/tokenizers@0.2.0": [
        (
            "tokenizers.mjs",
            "dist/tokenizers.min.mjs",
            "258e46332101335ce8d95aed7745b19ac3b46d37f3e159a89cf894c2ea9b1d3a",
        ),
        (
            "tokenizers-LICENSE.txt",
            "LICENSE",
            "c71d239df91726fc519c6eb72d318ec65820627232b2f796219e87dcf35d0ab4",
        ),
    ],
}


def compile_c(sources: Sequence[Path], output: Path, flags: str, compiler: str = "") -> str:
    """Returns what went wrong, if anything."""
    program = shlex.split(compiler or os.environ.get("CC", "cc"))
    command = [*program, *FLAGS, "-shared", "-fPIC", *flags.split(), *sources, "-o", output, "-lm"]
    output.unlink(missing_ok=True)  # a running program keeps the old one
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        return str(error)
    return done.stderr or "the compiler failed" if done.returncode else ""


def sources_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.c") if path.stem != "processor")


def build(folder: Path) -> list[str]:
    """Returns a message for each library that could not be built."""

    def one(name: str, flags: str) -> str:
        trouble = compile_c(sources_in(folder), folder / f"libkernels-{name}.so", flags)
        return trouble and f"Going on without the {name} kernels: {trouble}"

    if trouble := compile_c([folder / "processor.c"], folder / "libprocessor.so", ""):
        return [f"Going on without the C kernels: {trouble}"]
    sets = SETS[platform.machine()]
    with ThreadPoolExecutor() as pool:
        return list(filter(None, pool.map(one, sets, sets.values())))


def fetch_runtime(folder: Path) -> list[str]:
    """Returns a message if it could not. The folder then holds nothing."""

    def is_there(name: str, digest: str) -> bool:
        path = folder / name
        return path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == digest

    try:
        for package, files in RUNTIME_FILES.items():
            if all(is_there(name, digest) for name, _, digest in files):
                continue
            folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory() as scratch:
                command = [shutil.which("npm") or "npm", "pack", "--ignore-scripts", package]
                subprocess.run(command, cwd=scratch, capture_output=True, check=True)
                with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
                    for name, member, digest in files:
                        (folder / name).write_bytes(archive.extractfile(f"package/{member}").read())
                        if not is_there(name, digest):
                            raise OSError(f"{member} of {package} is not the pinned file")
    except (OSError, subprocess.CalledProcessError) as error:
        shutil.rmtree(folder, ignore_errors=True)
        return [f"Going on without live pages, whose runtime comes through npm: {error}"]
    return []


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for message in fetch_runtime(Path(self.root, RUNTIME)):
            self.app.display_warning(message)
        build_data["artifacts"].append(f"/{RUNTIME}/*")
        if sys.platform not in ("linux", "darwin") or platform.machine() not in SETS:
            return
        folder = Path(self.root, FOLDER)
        for message in build(folder):
            self.app.display_warning(message)
        if any(folder.glob("libkernels-*.so")):
            tag = self.build_config.builder.get_best_matching_tag().rpartition("-")[2]
            library, release = platform.libc_ver()
            if library == "glibc":  # the kernels need nothing else
                tag = f"manylinux_{release.replace('.', '_')}_{platform.machine()}"
            build_data["artifacts"].append(f"/{FOLDER}/lib*.so")
            build_data |= {"pure_python": False, "tag": f"py3-none-{tag}"}


class ReadmeHook(MetadataHookInterface):
    """On PyPI a relative link leads nowhere. Without a repository to point to, it becomes text."""

    def update(self, metadata: dict[str, Any]) -> None:
        repository = os.environ.get("GITHUB_REPOSITORY")
        commit = os.environ.get("GITHUB_SHA", "HEAD")

        def relinked(link: re.Match[str]) -> str:
            mark, label, path = link.groups()
            if not repository:
                return "" if mark else f"{label} (`{path.partition('#')[0]}`)"
            view = "raw" if mark else "blob"
            return f"{mark}[{label}](https://github.com/{repository}/{view}/{commit}/{path})"

        readme = Path(self.root, "README.md").read_text("utf-8")
        text = re.sub(r"(!?)\[([^]]+)\]\((?!https?:)([^)]+)\)", relinked, readme)
        metadata["readme"] = {"content-type": "text/markdown", "text": text}


if __name__ == "__main__":
    root = Path(__file__).parent
    sys.exit("\n".join(build(root / FOLDER) + fetch_runtime(root / RUNTIME)) or None)
