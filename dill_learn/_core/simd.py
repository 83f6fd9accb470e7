"""Vector instructions that Numba does not find by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _add_pair(typing_context: Any, target: Any, to: Any, source: Any, at: Any) -> Any:
    """`target[to : to + 2] += source[at : at + 2]`, for flat float64 arrays, as one addition."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(k: int) -> Any:
            data = context.make_array(signature.args[k])(context, builder, arguments[k]).data
            pair = ir.VectorType(ir.DoubleType(), 2).as_pointer()
            return builder.bitcast(builder.gep(data, [arguments[k + 1]]), pair)

        written, other = address(0), address(2)
        total = builder.fadd(builder.load(written, align=8), builder.load(other, align=8))
        builder.store(total, written, align=8)

    return types.void(target, types.int64, source, types.int64), generate


add_pair: Any = intrinsic(_add_pair)
