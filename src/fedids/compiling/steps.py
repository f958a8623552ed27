"""Steps of a loop that Numba has no words for, in LLVM's. Each imports those two only when it is compiled."""

from typing import Any

from fedids.compiling import intrinsic

# The numbers that `add_lanes` adds.
LANES = 8


@intrinsic
def add_lanes(typing: Any, sums: Any, more: Any) -> Any:
    """Add the LANES 16-bit numbers at one address to as many 32-bit ones at another, all at once."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        wide, narrow = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 16))
        own, other = builder.inttoptr(given[0], wide.as_pointer()), builder.inttoptr(given[1], narrow.as_pointer())
        total = builder.add(builder.load(own, align=1), builder.sext(builder.load(other, align=1), wide))
        builder.store(total, own, align=1)

    return types.void(types.int64, types.int64), generate


@intrinsic
def fetch_ahead(typing: Any, address: Any) -> Any:
    """Have the processor bring this address into its cache, without waiting for it. No address can do harm."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        # For writing, to be kept close, and of data.
        builder.call(prefetch, [builder.inttoptr(given[0], pointer), number(1), number(3), number(1)])

    return types.void(types.int64), generate
