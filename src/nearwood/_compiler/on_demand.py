"""The kernels of a checkout: each is compiled when it is first called, and kept on disk as an object file.

A file's name covers everything that shapes its code, so it is never updated, only written whole. A cache
that cannot be read or written costs time, no more. The compiler runs in a process of its own, so Ctrl-C,
a fork and the user's settings for Numba cannot disturb it.
"""

import atexit
import ctypes
import hashlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._extras import require
from .._runtime import cpu
from .._runtime.abi import NUMPY_INTERFACE, python_api
from .._runtime.files import replacing
from .._runtime.library import compile_listeners
from .examples import ERROR_ALIASES, FASTCALL, NUMPY_TABLE, OneOf, Unit, by_kernel
from .sources import digest_of
from .variants import UNITS

require("numba", "a checkout of nearwood, which compiles its kernels,", "numba")

import llvmlite  # noqa: E402
import llvmlite.binding as llvm  # noqa: E402

_CHECKSUM_BYTES = 32
_CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"  # whether kernels check every index
_KEPT_SECONDS = 30 * 24 * 3600


def start_compiler(level: str, *args: str, **options: Any) -> subprocess.Popen:
    """Run `machine_code.py` for a CPU level, with no other of the user's settings for Numba."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    variables |= {"OPENBLAS_NUM_THREADS": "1", "NUMBA_BOUNDSCHECK": str(int(_CHECKED))}
    variables[cpu.TARGET_VARIABLE] = level
    path = [os.path.abspath(folder) for folder in sys.path]
    program = f"import sys; sys.path[:] = {path!r}; from {__package__}.machine_code import main; main()"
    command = [sys.executable, "-P", *["-B"] * sys.dont_write_bytecode, "-c", program, *args]
    return subprocess.Popen(command, env=variables, **options)


def _modules_in(example: object) -> Iterator[str]:
    yield type(example).__module__
    if isinstance(example, OneOf | tuple):
        for member in example.members if isinstance(example, OneOf) else example:
            yield from _modules_in(member)


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_CHECKSUM_BYTES] == hashlib.sha256(content[_CHECKSUM_BYTES:]).digest():
            return content[_CHECKSUM_BYTES:]
    return None


def _write(path: Path, code: bytes) -> None:
    """Also deletes old files. One that is still in use is only compiled again."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
        for other in path.parent.glob("*.kernel"):
            if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                other.unlink()


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class OnDemand:
    def __init__(self) -> None:
        self.listed = by_kernel(UNITS)
        cache = os.environ.get("NUMBA_CACHE_DIR")
        self.folder = Path(cache, "nearwood") if cache else Path(__file__).parent / "__pycache__"
        self.functions: dict[str, Callable[..., Any]] = {}
        self.compiler: subprocess.Popen | None = None
        self.lock = threading.RLock()
        atexit.register(self._stop_compiler)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=lambda: self.lock.acquire(),
                after_in_parent=lambda: self.lock.release(),
                after_in_child=self._forked,
            )

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(codemodel="jitdefault", jit=True)
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        #: What the machine code points to, which must therefore stay.
        self.kept: list[Any] = [ctypes.c_void_p(NUMPY_INTERFACE)]
        llvm.add_symbol(NUMPY_TABLE, ctypes.addressof(self.kept[0]))
        for name, alias in ERROR_ALIASES.items():
            llvm.add_symbol(alias, ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.pythonapi, name)))
        python_api("Py_IncRef", ctypes.c_void_p, ctypes.py_object)(self)  # threads may outlast the module

    def signatures(self, kernel: str) -> list[str]:
        return [variant.signature for variant, _ in self.listed.get(kernel, ())]

    def variant(self, kernel: str, position: int) -> Callable[..., Any]:
        variant, unit = self.listed[kernel][position]
        with self.lock:
            if variant.symbol not in self.functions:
                self._load(unit)
        return self.functions[variant.symbol]

    def _load(self, unit: Unit) -> None:
        symbols = [variant.symbol for variant in unit]
        modules = {*_modules_in(tuple(variant.args for variant in unit)), f"{__package__}.machine_code"}
        digest = digest_of(modules | {variant.kernel.function.__module__ for variant in unit})
        shaping = digest, symbols, cpu.LEVEL, _CHECKED, llvmlite.__version__, llvm.get_process_triple()
        version = hashlib.sha256(repr(shaping).encode()).hexdigest()[:24]
        path = self.folder / f"{unit[0].kernel.name}_{version}.kernel"
        if (code := _read(path)) is None:
            for listener in compile_listeners:
                listener(unit[0].kernel.name)
            _write(path, code := self._compile(symbols))
        self.engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self.engine.finalize_object()
        new_function = python_api("PyCFunction_NewEx", ctypes.py_object, *[ctypes.c_void_p] * 3)
        for symbol in symbols:
            address = self.engine.get_function_address(symbol)
            self.kept.append(_MethodDef(symbol.encode(), address, FASTCALL, None))
            self.functions[symbol] = new_function(ctypes.addressof(self.kept[-1]), None, None)

    def _compile(self, symbols: list[str]) -> bytes:
        # Taken while it works, so that a signal handler which needs a kernel starts another.
        compiler, self.compiler = self.compiler, None
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
        compiler = compiler or start_compiler(cpu.LEVEL.name, **pipes)
        try:
            assert compiler.stdin and compiler.stdout
            compiler.stdin.write(" ".join(symbols).encode() + b"\n")
            compiler.stdin.flush()
            size = int.from_bytes(compiler.stdout.read(8), "little")
            if not size or len(code := compiler.stdout.read(size)) < size:
                raise RuntimeError(f"compiling {symbols[0]} failed; the compiler's error is printed above")
        except BaseException:
            _stop(compiler)
            raise
        self._stop_compiler()
        self.compiler = compiler
        return code

    def _stop_compiler(self) -> None:
        if self.compiler is not None:
            _stop(self.compiler)

    def _forked(self) -> None:
        self.kept.append(self.compiler)  # it is the parent's to stop
        self.compiler, self.lock = None, threading.RLock()


def _stop(compiler: subprocess.Popen) -> None:
    with suppress(OSError), compiler:
        compiler.kill()
