"""Each kernel gives a plain reference's results, in every instruction set that can run here."""

import os
import subprocess
import sys
from importlib.metadata import distribution

import kernel_properties as properties
import numpy as np
import pytest
from support import needs_kernels

from tfbert._kernels import calls, compiler, library

pytestmark = needs_kernels

WHOLE_STRUCTS = {
    "Metadata": "Metadata",
    "Buffer": "Buffer",
    "Buffers": "Args",
    "Attributes": "Attrs",
    "CallFrame": "CallFrame",
    "Registration": "Handler_Register_Args",
    "NewError": "Error_Create_Args",
    "NewTask": "ThreadPool_Schedule_Args",
    "ThreadQuery": "ThreadPool_NumThreads_Args",
}
FIELDS = {
    "Api, create_error": "Api, XLA_FFI_Error_Create",
    "Api, destroy_error": "Api, XLA_FFI_Error_Destroy",
    "Api, register_handler": "Api, XLA_FFI_Handler_Register",
    "Api, schedule": "Api, XLA_FFI_ThreadPool_Schedule",
    "Api, count_threads": "Api, XLA_FFI_ThreadPool_NumThreads",
    "Registration, execute": "Handler_Register_Args, bundle.execute",
}


@pytest.mark.parametrize("instruction_set", properties.INSTRUCTION_SETS)
@pytest.mark.parametrize("check", properties.CHECKS)
def test_kernels_agree_with_numpy(check, instruction_set):
    with properties.using(instruction_set):
        for seed in range(40):
            check(np.random.default_rng(seed))


@pytest.mark.parametrize("instruction_set", properties.INSTRUCTION_SETS)
def test_int16_gives_the_bits_of_avx2(instruction_set):
    """The values have no outliers, which `avx512_zen` rounds more coarsely."""
    for seed in range(20):
        rng = np.random.default_rng(seed)
        depth = int(rng.integers(64, 1200))
        left, right = (
            np.float32(rng.uniform(-1, 1, (rows, depth)))
            for rows in rng.choice(properties.SIZES, 2)
        )
        call = calls.matmul(calls.Operand(left), calls.Operand(right, is_transposed=True))
        with properties.using("avx2"):
            expected = library.on_arrays(call)["result"]
        with properties.using(instruction_set):
            np.testing.assert_array_equal(library.on_arrays(call)["result"], expected)


@pytest.mark.parametrize("size", [1e-25, 1e25, 3e38])
def test_values_whose_squares_leave_float32_keep_their_precision(size):
    rng = np.random.default_rng(0)
    left = rng.uniform(-1, 1, (3, 400)).astype(np.float32) * np.float32(size)
    right = rng.uniform(-1, 1, (400, 5)).astype(np.float32) * np.float32(size**-0.5)
    result = library.on_arrays(calls.matmul(calls.Operand(left), calls.Operand(right)))["result"]
    exact = left.astype(np.float64) @ right
    assert np.abs(result - exact).max() < 1e-3 * np.abs(exact).max()


def test_a_sequence_id_out_of_range_is_refused():
    ids = np.int32([0, 5])
    sequences = calls.Sequences(ids, ids, slots=2, longest=2)
    call = calls.attention(np.ones((2, 12), np.float32), None, sequences, calls.Heads(1, 4, 1))
    with pytest.raises(ValueError, match="sequence id"):
        library.on_arrays(call)


@pytest.mark.full
def test_the_sanitizers_find_nothing(tmp_path):
    sanitizing = ["g++", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    for name in properties.INSTRUCTION_SETS:
        compiler.build(name, tmp_path / f"lib{name}.so", sanitizing)
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    environment = os.environ | {
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at its exit
    }
    command = [sys.executable, properties.__file__, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "avx2" in done.stdout


def test_the_declared_interface_is_that_of_tensorflows_header(tmp_path):
    package = distribution("tensorflow").locate_file("tensorflow")
    checks = [
        f"static_assert(sizeof(tfbert::xla::{ours}) == sizeof(XLA_FFI_{theirs}));"
        for ours, theirs in WHOLE_STRUCTS.items()
    ] + [
        f"static_assert(offsetof(tfbert::xla::{ours}) == offsetof(XLA_FFI_{theirs}));"
        for ours, theirs in FIELDS.items()
    ]
    source = tmp_path / "check.cc"
    source.write_text(
        '#include "xla_abi.h"\n#include "tensorflow/compiler/xla/ffi/api/c_api.h"\n'
        "static_assert(tfbert::xla::kMinorVersion == XLA_FFI_API_MINOR);\n" + "\n".join(checks)
    )
    folders = [f"-I{compiler.SOURCES}", f"-I{package}/include"]
    done = subprocess.run(
        ["g++", "-fsyntax-only", *folders, source], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
