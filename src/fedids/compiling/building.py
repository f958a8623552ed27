"""From a loop to machine code that needs nothing of Numba. Importing this starts Numba."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import extending, types

from fedids.compiling import Intrinsic, Kind, Loop

# All that the machine code may call, beside LLVM's own functions.
_C_LIBRARY = {"memcpy", "memmove", "memset"}
_WORD = ir.IntType(64)


def machine_code(loop: Loop, kinds: Sequence[Kind], name: str, machine: Any) -> bytes:
    """An object file with one function of this name, which takes the words that `Loop` lays out."""
    entry = numba.cfunc(types.void(types.CPointer(types.int64)), error_model="numpy")(_entry(loop, kinds))
    module = llvm.parse_assembly(entry.inspect_llvm())
    for part in (*module.functions, *module.global_variables):
        if part.name == entry.native_name:
            part.name = name
        elif not part.is_declaration and not part.name.startswith("llvm."):
            part.linkage = "internal"
    # Once nobody else can call the parts, LLVM sees that they count no references and raise nothing.
    passes = llvm.create_new_module_pass_manager()
    for _ in range(2):
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
        passes.add_global_dead_code_eliminate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    outside = {part.name for part in (*module.functions, *module.global_variables) if part.is_declaration}
    if lacking := sorted(name for name in outside - _C_LIBRARY if not name.startswith("llvm.")):
        raise TypeError(f"{loop.function.__name__} allocates or raises, and would need {', '.join(lacking)}")
    return machine.emit_object(module)


def _entry(loop: Loop, kinds: Sequence[Kind]) -> Any:
    function = _for_numba(loop)
    elements = [(numba.from_dtype(kind), dimensions) for kind, dimensions in kinds]
    arguments = types.Tuple(
        [types.Array(kind, dimensions, "C") if dimensions else kind for kind, dimensions in elements]
    )
    first_result = sum(1 + dimensions for _, dimensions in kinds)

    def unpack(typing: Any, words: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            coming = (builder.load(builder.gep(given[0], [_WORD(place)])) for place in count())
            return context.make_tuple(
                builder, arguments, [_taken(context, builder, kind, coming) for kind in arguments]
            )

        return arguments(words), generate

    unpacked: Any = extending.intrinsic(unpack)

    def without_result(words: Any) -> None:
        function(*unpacked(words))

    def with_result(words: Any) -> None:
        words[first_result] = function(*unpacked(words))

    def with_two_results(words: Any) -> None:
        words[first_result], words[first_result + 1] = function(*unpacked(words))

    return (without_result, with_result, with_two_results)[loop.results]


def _taken(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """One argument from the next words. `numba.carray` would do for an array, but is compiled anew for each kind."""
    if not isinstance(kind, types.Array):
        return context.cast(builder, next(words), types.int64, kind)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(next(words), array.data.type)
    shape = [next(words) for _ in range(kind.ndim)]
    item = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = list(accumulate(reversed(shape[1:]), builder.mul, initial=item))[::-1]
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None)
    return array._getvalue()


@cache
def _for_numba(step: Loop | Intrinsic) -> Any:
    """A copy of its function, in which the loops that it calls are such copies too."""
    function = step.function
    if isinstance(step, Intrinsic):
        return extending.intrinsic(function)
    known = function.__globals__
    called = {name: known[name] for name in function.__code__.co_names if isinstance(known.get(name), Loop | Intrinsic)}
    copy = FunctionType(function.__code__, known | {name: _for_numba(each) for name, each in called.items()})
    return extending.register_jitable(error_model="numpy")(copy)
