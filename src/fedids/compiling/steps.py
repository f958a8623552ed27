"""Steps of a loop that Numba has no words for, in LLVM's. Each imports those two only when it is compiled."""

from typing import Any

from fedids.compiling import intrinsic

# The bytes that `equal_bytes` compares, and the numbers that `add_lanes` adds.
WIDE, LANES = 64, 8


@intrinsic
def number_at(typing: Any, address: Any, kind: Any) -> Any:
    """A number of this kind, from any address."""
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(given[0], pointer), align=1)

    return kind.instance_type(types.int64, kind), generate


@intrinsic
def equal_bytes(typing: Any, address: Any, byte: Any) -> Any:
    """A bit for each of the WIDE bytes from this address on, which is set where `byte` stands."""
    from llvmlite import ir
    from numba import types

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        wide, places = (ir.VectorType(ir.IntType(bits), WIDE) for bits in (8, 32))
        one = builder.insert_element(wide(ir.Undefined), given[1], places.element(0))
        every = builder.shuffle_vector(one, one, places(None))
        found = builder.load(builder.inttoptr(given[0], wide.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_unsigned("==", found, every), ir.IntType(WIDE))

    return types.uint64(types.int64, types.uint8), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Its place, or 64 if there is none."""
    from llvmlite import ir
    from numba import types

    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(0))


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
