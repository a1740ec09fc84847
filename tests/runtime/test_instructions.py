"""The inner loop of the int16 product, as LLVM compiles it for CPUs that need not be this one."""

import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from llvmlite import binding

# Prints the product's IR for x86 and for Arm, with vectors of 16 lanes.
SCRIPT = """
from importlib import reload
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from psyco_numba.runtime import jit, products, vectors

def product(weights, outputs, inputs, source, target):
    products.multiply(weights, outputs, inputs, False, source, target, products.RECTIFIED_PAIRS)

pairs = types.CPointer(types.int32)
for vectors._ARM in (False, True):
    reload(products)
    caller = jit.routine(product)
    caller.compile((pairs, types.int64, types.int64, pairs, pairs))
    (result,) = caller.overloads.values()
    with global_compiler_lock:
        result.library.finalize()
    print(result.library.get_llvm_str(), end="\\0")
"""


def assemble(source, triple, cpu):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        machine = binding.Target.from_triple(triple).create_target_machine(cpu=cpu, opt=3)
    except RuntimeError:
        pytest.skip(f"this LLVM was built without {triple}")
    module = binding.parse_assembly(source)
    module.triple, module.data_layout = triple, str(machine.target_data)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module)


def inner_loops(assembly):
    """The mnemonics of each block that jumps back to its own start."""
    for _, body in re.findall(r"^(\.LBB\w+):((?:\n\t.*)*?\n\t\w\S*\t.*\1)$", assembly, re.MULTILINE):
        yield Counter(re.findall(r"^\t([a-z]\w*)", body, re.MULTILINE))


@pytest.fixture(scope="module")
def sources():
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    text = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    return dict(zip(["x86_64", "aarch64"], text.split("\0"), strict=False))


@pytest.mark.parametrize(
    ("architecture", "cpu", "mnemonic", "most_for_each"),
    [
        ("x86_64", "x86-64", "pmaddwd", 6),  # with an add, and copies for want of registers
        ("x86_64", "haswell", "vpmaddwd", 3.4),  # with an add
        ("x86_64", "znver4", "vpdpwssd", 3),
        ("aarch64", "neoverse-n1", "smlal", 1.8),
        ("aarch64", "neoverse-v2", "smlal", 1.8),
        ("aarch64", "apple-m1", "smlal", 1.8),
    ],
)
def test_the_int16_product_uses_the_instruction_made_for_it(
    sources, architecture, cpu, mnemonic, most_for_each
):
    assembly = assemble(sources[architecture], f"{architecture}-unknown-linux-gnu", cpu)
    loops = [(loop[mnemonic] + loop[f"{mnemonic}2"], loop) for loop in inner_loops(assembly)]
    products, loop = max(loops, key=lambda pair: pair[0])
    assert loop.total() <= most_for_each * products, loop
    assert not [name for name in loop if "mul" in name], loop
