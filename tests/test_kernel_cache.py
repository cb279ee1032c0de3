"""Kernels are compiled anew after an upgrade of ROCm, whose compiler always claims version 9.0."""

import os
import subprocess

from sz3_split.gpu import compiler

STAND_IN = """
extern "C" {
int hiprtcVersion(int* major, int* minor) { *major = 9; *minor = 0; return 0; }
int hiprtcCreateProgram() { return 0; }
int hiprtcCompileProgram() { return 0; }
int hiprtcDestroyProgram() { return 0; }
int hiprtcGetCodeSize(void*, unsigned long* size) { *size = 1; return 0; }
int hiprtcGetCode(void*, char* code) { *code = RELEASE; return 0; }
}
"""


def test_another_release_of_the_compiler_does_not_use_the_cache(folder, monkeypatch):
    monkeypatch.setenv(compiler.CACHE_VARIABLE, str(folder / "cache"))
    monkeypatch.setattr(compiler, "_hiprtc", compiler._hiprtc.__wrapped__)
    for release in (6, 7):
        os.makedirs(libraries := folder / f"rocm{release}/lib")
        flags = ["-shared", "-fPIC", f"-DRELEASE={release}", "-o", libraries / "libhiprtc.so"]
        subprocess.run(["c++", *flags, "-xc++", "-"], input=STAND_IN, text=True, check=True)
        monkeypatch.setenv("ROCM_PATH", str(libraries.parent))
        assert compiler.cached_program("checksum", "gfx90a") == bytes([release])
