"""The image's entry point: choose the processor that kernels are compiled for, then run the command.

Numba files a compiled kernel under the exact model and features of a processor, so kernels built for the
build machine would serve no other. Naming a level of the instruction set lets every processor at that level
share them. Any other compiles its own at the first start, as does every one with TALLYWOOD_KERNELS=host.
"""

import os
import platform
import sys

from llvmlite import binding

LEVELS = {
    "x86_64": ("x86-64-v3", ["avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"]),
    "aarch64": ("generic", []),  # NEON is part of the base.
}


def shared_target() -> dict[str, str]:
    if os.environ.get("TALLYWOOD_KERNELS") == "host" or platform.machine() not in LEVELS:
        return {}
    level, needed = LEVELS[platform.machine()]
    if not all(binding.get_host_cpu_features().get(feature) for feature in needed):
        return {}
    return {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": ""}


if __name__ == "__main__":
    os.execvpe(sys.argv[1], sys.argv[1:], os.environ | shared_target())
