"""Optimises variants and assembles them into an object file. This runs in the compiler's own processes."""

import gc
import os
import sys
from pathlib import Path

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock

from .._runtime.cpu import LEVEL
from .entries import add_entry, type_of
from .examples import ERROR_ALIASES, NUMPY_TABLE, Variant
from .extension import extension_module
from .helpers import linked, lowered, register_helpers
from .variants import GROUPS, UNITS

# Instructions are chosen by the level's features alone. The CPU's name only tunes their order.
_TUNING = {"avx2": "x86-64-v3", "avx512_vnni": "x86-64-v4", "sse2": "x86-64"}


def _target_machine(triple: str, for_library: bool) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = ",".join(f"+{feature}" for feature in LEVEL.features.split())
    style = (
        {"reloc": "pic", "codemodel": "default"} if for_library else {"codemodel": "jitdefault", "jit": True}
    )
    return llvm.Target.from_triple(triple).create_target_machine(
        _TUNING.get(LEVEL.name, "generic"), features, 3, **style
    )


def _assembled(module: llvm.ModuleRef, exported: set[str], machine: llvm.TargetMachine) -> bytes:
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    # Kernels spell out their vectors, and vectorising their short loops only slows them.
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _parsed(module: ir.Module, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return llvm.parse_assembly(str(module))


def _mark_imports(module: llvm.ModuleRef) -> None:
    """Windows must be told which symbols cross between libraries."""
    for value in *module.functions, *module.global_variables:
        if value.name.lstrip("_").startswith("Py"):
            value.storage_class = "dllimport" if value.is_declaration else "dllexport"


@global_compiler_lock
def _module_of(variants: list[Variant], machine: llvm.TargetMachine) -> llvm.ModuleRef:
    register_helpers()
    entries, bodies = ir.Module(), []
    for variant in variants:
        bodies.append(lowered(variant.kernel.function, tuple(map(type_of, variant.args)), True))
        add_entry(entries, variant, bodies[-1])
    module = _parsed(entries, machine)
    module.link_in(linked(bodies, module))
    return module


def serve() -> None:
    """For a checkout: read the symbols of a unit from each line, and write its length and object file."""
    machine = _target_machine(llvm.get_process_triple(), False)
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    for line in sys.stdin:
        variants = [variant for unit in UNITS for variant in unit if variant.symbol in line.split()]
        module = _module_of(variants, machine)
        for variable in module.global_variables:
            variable.name = ERROR_ALIASES.get(variable.name, variable.name)
        code = _assembled(module, set(line.split()), machine)
        answers.write(len(code).to_bytes(8, "little") + code)
        answers.flush()


def write_group(triple: str, group: int, path: Path) -> None:
    """For a library. The last group also makes it a module."""
    machine, variants = _target_machine(triple, True), [variant for unit in GROUPS[group] for variant in unit]
    module, exported = _module_of(variants, machine), {variant.symbol for variant in variants}
    if group == len(GROUPS) - 1:
        module.link_in(_parsed(extension_module(LEVEL.name, UNITS), machine))
        exported |= {f"PyInit_{LEVEL.name}", NUMPY_TABLE}
    if "windows" in triple:
        _mark_imports(module)
    path.write_bytes(_assembled(module, exported, machine))


def main() -> None:
    gc.disable()  # Numba makes millions of objects, nearly all of which stay
    if sys.argv[1:]:
        write_group(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
    else:
        serve()
    os._exit(0)  # and freeing them takes seconds
