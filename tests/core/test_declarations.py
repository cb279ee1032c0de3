"""Python's mirror of the core's headers. The compiler is the judge."""

import ctypes
import enum
import os
import re
import subprocess
from pathlib import Path

import pytest

from sz3_split import choices
from sz3_split.core.binding import declarations, frames, hdf5

from support import core

CORE = Path(declarations.__file__).parents[1]
FUNCTIONS = declarations.FUNCTIONS | core.FUNCTIONS
DECLARED = [*vars(declarations).values(), core.SplineItem]

# `form` is what a caller must know of a type: its kind and its size.
PRELUDE = """
#include <cstddef>
#include <type_traits>
#include "api/testing.hpp"
#include "common/failure.hpp"
#include "system/files.hpp"

template <class T> constexpr long form() {
  if constexpr (std::is_void_v<T>) return 0;
  else return 10 * sizeof(T) + (std::is_pointer_v<T> ? 1 : std::is_floating_point_v<T> ? 2 : 3);
}
template <long...> struct Forms {};
template <class Result, class... Parameters>
Forms<form<Result>(), form<Parameters>()...> forms_of(Result (*)(Parameters...));
"""


def form(type):
    if type is None:
        return 0
    code = getattr(type, "_type_", None)
    is_number = isinstance(code, str) and code not in "PzO"
    return 10 * ctypes.sizeof(type) + (1 if not is_number else 2 if code == "d" else 3)


def has_signature(function, types):
    forms = ", ".join(str(form(type)) for type in types)
    return f"std::is_same_v<decltype(forms_of({function})), Forms<{forms}>>"


def claims_of_struct(struct):
    name = struct.__name__
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for field, type in struct._fields_:
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield f"sizeof({name}::{field}) == {ctypes.sizeof(type)}"
        if hasattr(type, "_argtypes_"):
            yield has_signature(f"{name}().{field}", [type._restype_, *type._argtypes_])
        elif not issubclass(type, ctypes.Array | ctypes.Structure):
            yield f"form<decltype({name}::{field})>() == {form(type)}"


def claims():
    for one in DECLARED:
        if isinstance(one, type) and hasattr(one, "_fields_"):
            yield from claims_of_struct(one)
        elif isinstance(one, enum.EnumType):
            yield from (f"{member.name} == {member.value}" for member in one)
    yield from (has_signature(name, types) for name, types in FUNCTIONS.items())
    modes = {mode: choices.MODE_CODES[mode] for mode in choices.ERROR_MODES}
    numbers = choices.TYPE_CODES | modes | frames.COMPRESSOR_CODES
    numbers |= {"max_axes": declarations.MOST_AXES, "hdf5_filter": hdf5.FILTER_ID}
    yield from (f"SZ3_SPLIT_{name.upper()} == {number}" for name, number in numbers.items())


def compile_claims(texts):
    source = PRELUDE + "".join(f"static_assert({text});\n" for text in texts)
    flags = ["-std=c++17", "-fsyntax-only", f"-I{CORE}", f"-I{CORE}/include", "-x", "c++", "-"]
    command = [os.environ.get("CXX", "c++"), *flags]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=False)


def test_sizes_offsets_signatures_and_numbers():
    done = compile_claims(claims())
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("wrong", [(ctypes.c_int64, ctypes.c_int64), (ctypes.c_double,)])
def test_a_wrong_signature_would_be_noticed(wrong):
    assert "static" in compile_claims([has_signature("szs_best_build", wrong)]).stderr


def test_every_function_is_mirrored():
    text = "".join(path.read_text() for path in CORE.glob("api/*.hpp"))
    assert set(re.findall(r"\bszs_\w+", text)) == {n for n in FUNCTIONS if n.startswith("szs_")}
