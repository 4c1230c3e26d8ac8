"""The few operations that kernels need from LLVM and that Python cannot spell."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _prefetch(builder: Any, pointer: Any) -> None:
    int32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    # A read of data, into the second-level cache, which can await more lines at once than the first.
    builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t), int32(0), int32(2), int32(1)])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. Never faults; ignores None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array != types.none:
            _prefetch(builder, _pointer(context, builder, array, *arguments))

    return types.void(array, types.intp), generate


@intrinsic
def prefetch_span(typing: Any, array: Any, start: Any, size: Any) -> Any:
    """Start loading `array.flat[start : start + size]` into the cache. Ignores None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array == types.none:
            return
        values, start, size = arguments
        per_line = size.type(8 * CACHE_LINE // array.dtype.bitwidth)
        with _loop(builder, builder.add(builder.udiv(size, per_line), size.type(2)), {}) as line:
            offset = builder.mul(line, per_line)
            offset = builder.select(builder.icmp_unsigned("<", offset, size), offset, size)
            _prefetch(builder, _pointer(context, builder, array, values, builder.add(start, offset)))

    return types.void(array, types.intp, types.intp), generate


# Optional arrays are None when unused. That is part of a kernel's type, so these three compile to
# a bare load, a bare store or a constant, and a feature that is off costs nothing.


@intrinsic
def get(typing: Any, array: Any, index: Any, default: Any) -> Any:
    """Return `array.flat[index]`, or `default` if `array` is None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if array == types.none:
            return arguments[2]
        value = builder.load(_pointer(context, builder, array, *arguments[:2]))
        return context.cast(builder, value, array.dtype, signature.return_type)

    result = types.unliteral(default)
    return result(array, types.intp, result), generate


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set `array.flat[index]`, unless `array` is None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array != types.none:
            builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]))

    return types.void(array, types.intp, getattr(array, "dtype", value)), generate


@intrinsic
def present(typing: Any, value: Any) -> Any:
    """Return `value is not None`."""
    return types.boolean(value), lambda *_: ir.IntType(1)(value != types.none)


@intrinsic
def per_output(typing: Any, scratch: Any, outputs: Any) -> Any:
    """Return `scratch`, or for a single output (None) a one-element array that can live in a register."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(scratch)(context, builder, arguments[0])
        if outputs == types.none:
            array.data = cgutils.alloca_once(builder, ir.DoubleType())
        return array._getvalue()

    return scratch(scratch, outputs), generate


@intrinsic
def call(typing: Any, address: Any, arguments: Any, like: Any) -> Any:
    """Call a `Subroutine` that was bound to a tuple of these types, and that returns the type of `like`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = cgutils.unpack_tuple(builder, given[1])
        kind = ir.FunctionType(given[2].type, [value.type for value in values])
        return builder.call(builder.inttoptr(given[0], kind.as_pointer()), values)

    return like(types.intp, arguments, like), generate


@intrinsic
def select(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Choose between two floats without a branch."""
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, arguments: builder.select(*arguments)


# Left alone, LLVM guards a loop with overlap checks, turns indexed reads into slow gathers and
# unrolls for hundreds of elements. Over one row, that set-up costs more than the work. So the hot
# loops are written as `sum_*(count, term, shared)`, which returns the sum of `term(i, shared)` over
# `range(count)` from a loop of a stated form. A term is a float or a tuple of floats.
# No term may write what another reads or writes.


def _summation(hints: dict[str, int]) -> Any:
    def summation(typing: Any, count: Any, term: Any, shared: Any) -> Any:
        call = typing.resolve_function_type(term, (types.intp, shared), {})

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            zero = context.get_constant_null(call.return_type)
            total = cgutils.alloca_once_value(builder, zero)
            with _loop(builder, arguments[0], hints) as index:
                value = context.get_function(term, call)(builder, (index, arguments[2]))
                builder.store(_add(builder, builder.load(total), value), total)
            return builder.load(total)

        return call.return_type(types.intp, term, shared), generate

    return intrinsic(summation)


def _add(builder: Any, first: Any, second: Any) -> Any:
    if not isinstance(first.type, ir.ArrayType):
        return builder.fadd(first, second, flags=["reassoc", "nsz", "contract"])
    pairs = zip(cgutils.unpack_tuple(builder, first), cgutils.unpack_tuple(builder, second), strict=True)
    return cgutils.pack_array(builder, [_add(builder, *pair) for pair in pairs])


sum_contiguous = _summation({"interleave.count": 1})
sum_short = _summation({"interleave.count": 1, "vectorize.width": 4})
sum_indexed = _summation({"interleave.count": 2, "vectorize.width": 1})


@contextmanager
def _loop(builder: Any, count: Any, hints: dict[str, int]) -> Iterator[Any]:
    """Emit a loop over independent iterations that is never unrolled."""
    module, first_block = builder.module, len(builder.function.blocks)
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        latch = builder.block
    accesses = _DistinctNode(module, [], name=str(len(module.metadata)))
    for block in builder.function.blocks[first_block:]:
        for instruction in block.instructions:
            if isinstance(instruction, ir.CallInstr):
                instruction.set_metadata("llvm.access.group", accesses)
    options = [["llvm.loop.parallel_accesses", accesses], ["llvm.loop.unroll.disable"]]
    options += [[f"llvm.loop.{name}", ir.IntType(32)(value)] for name, value in hints.items()]
    node = _DistinctNode(module, [], name=str(len(module.metadata)))
    node.operands = (node, *map(module.add_metadata, options))
    latch.terminator.set_metadata("llvm.loop", node)


class _DistinctNode(ir.MDValue):
    """Metadata with an identity of its own, which llvmlite does not offer."""

    __hash__ = object.__hash__

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)
