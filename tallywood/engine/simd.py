"""Short vectors for kernels, with NumPy's operators. LLVM maps them to whatever SIMD the processor has.

Split search runs over a handful of bins at a time, and Numba only vectorises long loops by itself.
A scalar beside a vector is repeated in every lane and takes the vector's type.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any
Typed = tuple[Any, Callable[..., Any]]
"""What an intrinsic gives Numba: its signature, and the function that emits its instructions."""


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _spread(context: Any, builder: Any, value: Any, given: Any, lanes: LanesType) -> Any:
    if isinstance(given, LanesType):
        return value
    empty = context.get_value_type(lanes)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, lanes.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), lanes.count)(None))


def _lanes_among(*given: Any) -> Any:
    return next((each for each in given if isinstance(each, LanesType)), None)


def _define(operation: Any, on_floats: str, on_signed: str, on_unsigned: str, comparison: str = "") -> None:
    """Give an operator its LLVM instruction for each kind of number."""

    def result_type(left: Any, right: Any) -> Any:
        lanes = _lanes_among(left, right)
        return LanesType(types.boolean, lanes.count) if lanes and comparison else lanes

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _lanes_among(*signature.args)
        operands = [_spread(context, builder, *each, lanes) for each in zip(values, signature.args, strict=True)]
        on_integers = on_signed if lanes.dtype in types.signed_domain else on_unsigned
        instruction = getattr(builder, on_floats if lanes.dtype in types.real_domain else on_integers)
        return instruction(comparison, *operands) if comparison else instruction(*operands)

    type_callable(operation)(lambda context: result_type)
    for operands in [(LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)]:
        lower_builtin(operation, *operands)(emit)


_define(operator.add, "fadd", "add", "add")
_define(operator.sub, "fsub", "sub", "sub")
_define(operator.mul, "fmul", "mul", "mul")
_define(operator.truediv, "fdiv", "", "")
_define(operator.and_, "", "and_", "and_")
_define(operator.or_, "", "or_", "or_")
_define(operator.xor, "", "xor", "xor")
_define(operator.rshift, "", "ashr", "lshr")
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), "fcmp_ordered", "icmp_signed", "icmp_unsigned", _symbol)


def _address(context: Any, builder: Any, signature: Any, values: Any, lanes: LanesType) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [index]), context.get_value_type(lanes).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Typed:
    """`array.ravel()[index : index + count]`, for a constant count."""
    lanes = LanesType(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, lanes), align=1)

    return lanes(array, index, count), emit


@intrinsic
def gather(typing: Any, column: Any, rows: Any, start: Any) -> Typed:
    """`column[rows[start : start + 8]]`, for a column of bytes, as int32."""
    lanes = LanesType(types.int32, 8)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, indices = (context.make_array(signature.args[i])(context, builder, values[i]) for i in range(2))
        first = context.cast(builder, values[2], signature.args[2], types.intp)
        stride, result = builder.extract_value(source.strides, 0), ir.VectorType(ir.IntType(8), 8)(ir.Undefined)
        for lane in range(8):
            row = builder.load(builder.gep(indices.data, [builder.add(first, first.type(lane))]))
            code = builder.load(builder.gep(source.data, [builder.mul(builder.zext(row, stride.type), stride)]))
            result = builder.insert_element(result, code, ir.IntType(32)(lane))
        return builder.zext(result, context.get_value_type(lanes))

    return lanes(column, rows, start), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Typed:
    """Write the lanes to `array.ravel()` from the index on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes), align=1)

    return types.void(array, index, lanes), emit


@intrinsic(prefer_literal=True)
def repeat(typing: Any, value: Any, count: Any) -> Typed:
    lanes = LanesType(types.unliteral(value), count.literal_value)
    return lanes(value, count), lambda context, builder, _, values: _spread(context, builder, values[0], value, lanes)


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Typed:
    lanes = _lanes_among(chosen, otherwise)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0],
            _spread(context, builder, values[1], chosen, lanes),
            _spread(context, builder, values[2], otherwise, lanes),
        )

    return lanes(mask, chosen, otherwise), emit


def _conversion(instruction: str, dtype: Any) -> Any:
    def convert(typing: Any, lanes: Any) -> Typed:
        result = LanesType(dtype, lanes.count)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(values[0], context.get_value_type(result))

        return result(lanes), emit

    return intrinsic(convert)


def _halves(which: int) -> Any:
    def take(typing: Any, lanes: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = builder.bitcast(values[0], ir.VectorType(ir.IntType(32), 2 * lanes.count))
            places = ir.VectorType(ir.IntType(32), lanes.count)(list(range(which, 2 * lanes.count, 2)))
            return builder.shuffle_vector(both, both, places)

        return LanesType(types.int32, lanes.count)(lanes), emit

    return intrinsic(take)


low_halves, high_halves = _halves(0), _halves(1)
to_floats = _conversion("sitofp", types.float32)
truncated = _conversion("fptosi", types.int32)
bits_of_floats = _conversion("bitcast", types.int32)
floats_from_bits = _conversion("bitcast", types.float32)


def _reduction(on_floats: str, on_integers: str) -> Any:
    def reduce(typing: Any, lanes: Any) -> Typed:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            element = values[0].type.element
            name = on_floats if lanes.dtype in types.real_domain else on_integers
            operands = [element(-0.0), *values] if name == "fadd" else values
            function = cgutils.get_or_insert_function(
                builder.module,
                ir.FunctionType(element, [operand.type for operand in operands]),
                f"llvm.vector.reduce.{name}.v{lanes.count}{element.intrinsic_name}",
            )
            return builder.call(function, operands, fastmath=("reassoc", "nnan") if name == on_floats else ())

        return lanes.dtype(lanes), emit

    return intrinsic(reduce)


sum_of = _reduction("fadd", "add")
max_of = _reduction("fmax", "smax")
min_of = _reduction("fmin", "smin")


def _has_avx2(context: Any) -> bool:
    _, processor, features = context.codegen().magic_tuple()
    return "+avx2" in features.split(",") or processor in ("x86-64-v3", "x86-64-v4")


@intrinsic
def can_permute(typing: Any) -> Typed:
    """A constant: whether this processor has an instruction for `permuted`."""
    return types.boolean(), lambda context, builder, *_: context.get_constant(types.boolean, _has_avx2(context))


@intrinsic
def permuted(typing: Any, lanes: Any, places: Any) -> Typed:
    """`lanes[places]`, for eight lanes of 32 bits. Only for code that `can_permute` guards."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        if not _has_avx2(context):
            return kind(ir.Undefined)
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind, kind]), "llvm.x86.avx2.permd"
        )
        return builder.call(function, values)

    return lanes(lanes, places), emit


@intrinsic
def bit_mask(typing: Any, mask: Any) -> Typed:
    """A comparison's results as the bits of one integer, the first lane lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def count_bits(typing: Any, word: Any) -> Typed:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])
