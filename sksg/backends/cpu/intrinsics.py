"""The few operations that kernels need from LLVM and that Python cannot spell."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. Never faults; ignores None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array != types.none:
            int32 = ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            address = builder.bitcast(_pointer(context, builder, array, *arguments), cgutils.voidptr_t)
            builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, types.intp), generate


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
    """Set `array.flat[index]` of a float64 array, unless `array` is None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if array != types.none:
            builder.store(arguments[2], _pointer(context, builder, array, *arguments[:2]))

    return types.void(array, types.intp, types.float64), generate


@intrinsic
def present(typing: Any, value: Any) -> Any:
    """Return `value is not None`."""
    return types.boolean(value), lambda *_: ir.IntType(1)(value != types.none)


@intrinsic
def sum_independent(typing: Any, count: Any, term: Any, shared: Any) -> Any:
    """Return `sum(term(i, shared) for i in range(count))`, where no two terms share memory they write.

    LLVM guards a plain loop with overlap checks and unrolls it for hundreds of elements. For the
    short loops over a row's features or outputs, that set-up costs more than the work.
    """
    call = typing.resolve_function_type(term, (types.intp, shared), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        module = builder.module
        total = cgutils.alloca_once_value(builder, ir.DoubleType()(0))
        group = _distinct_node(module, lambda node: [])
        with cgutils.for_range(builder, arguments[0]) as loop:
            value = context.get_function(term, call)(builder, (loop.index, arguments[2]))
            for block in builder.function.blocks:
                for instruction in block.instructions:
                    if isinstance(instruction, ir.CallInstr):
                        instruction.set_metadata("llvm.access.group", group)
            builder.store(builder.fadd(builder.load(total), value, flags=["reassoc", "nsz", "contract"]), total)
            latch = builder.block
        hints = [
            module.add_metadata(["llvm.loop.parallel_accesses", group]),
            module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(1)]),
            module.add_metadata(["llvm.loop.unroll.disable"]),
        ]
        latch.terminator.set_metadata("llvm.loop", _distinct_node(module, lambda node: [node, *hints]))
        return builder.load(total)

    return types.float64(types.intp, term, shared), generate


class _DistinctNode(ir.MDValue):
    __hash__ = object.__hash__

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)


def _distinct_node(module: Any, operands: Any) -> Any:
    node = _DistinctNode(module, [], name=str(len(module.metadata)))
    node.operands = tuple(operands(node))
    return node
