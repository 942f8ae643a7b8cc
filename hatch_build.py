"""Build the optional C kernels. Without them the package is whole, only slower."""

import os
import platform
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDER = "src/glassformer/kernels"
FLAGS = ("-O3", "-fno-math-errno", "-fno-trapping-math", "-fopenmp", "-shared", "-fPIC")


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.platform != "linux" or platform.machine() != "x86_64":
            return
        compiler = shlex.split(os.environ.get("CC", "cc"))
        folder = Path(self.root, FOLDER)
        sources = sorted(path.name for path in folder.glob("*.c"))
        try:
            command = [*compiler, *FLAGS, *sources, "-o", "libkernels.so", "-lm"]
            subprocess.run(command, cwd=folder, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"Going on without the C kernels: {error}")
            return
        build_data["artifacts"].append(f"/{FOLDER}/libkernels.so")
        build_data |= {"pure_python": False, "tag": "py3-none-linux_x86_64"}
