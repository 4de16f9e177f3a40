# ---- Describing a kernel ----

# One call's tensors, scalars and sizes, by name.
_Values = dict[str, typing.Any]
_Integers = tuple[typing.Any, ...]


class _Tensor(typing.NamedTuple):
    name: str
    role: str  # "in", "out" or "inout"
    dtype: typing.Any
    dims: tuple[str, ...]  # as the source has them
    shape: typing.Callable[[_Values], _Integers]
    strides: typing.Callable[[_Values], _Integers] | None = None  # None: dense
    starts_at_zero: bool = False  # an output that the kernel may not write all of
    alignment: int = 1  # in bytes, of the structs that a tensor of bytes holds
    packer: str | None = None  # the function that lays out a packed input


class _Scalar(typing.NamedTuple):
    name: str
    ctype: typing.Any


class _Size(typing.NamedTuple):
    name: str
    solve: typing.Callable[[_Values], typing.Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Kernel:
    name: str
    arguments: tuple[str, ...]  # that Python passes
    params: tuple[_Tensor | _Scalar, ...]  # of the C function
    sizes: tuple[_Size, ...]  # that follow from shapes, each perhaps from those before it
    strides: tuple[_Size, ...]  # that are chosen at run time
    requires: tuple[str, ...]
    is_flat: bool = False  # pointwise: the tensors have any one shape


def _tensors(kernel: _Kernel, *roles: str) -> list[_Tensor]:
    return [p for p in kernel.params if isinstance(p, _Tensor) and p.role in roles]


# ---- Sizes, from the shapes of the arguments ----


def _div(a: typing.Any, b: typing.Any) -> typing.Any:
    return 0 if b == 0 else a // b


def _mod(a: typing.Any, b: typing.Any) -> typing.Any:
    return 0 if b == 0 else a % b


def _wrong_shape(kernel: _Kernel, param: _Tensor, values: _Values, wanted: str) -> ValueError:
    given = list(values[param.name].shape)
    return ValueError(f"{kernel.name}: '{param.name}' must have shape {wanted}, not {given}")


def _solve_sizes(kernel: _Kernel, values: _Values) -> dict[str, _Integers]:
    """Checks the inputs' shapes, adds the sizes that follow, and gives each output's shape."""
    inputs = _tensors(kernel, "in", "inout")
    for param in inputs:
        if not kernel.is_flat and len(values[param.name].shape) != len(param.dims):
            raise _wrong_shape(kernel, param, values, f"[{', '.join(param.dims)}]")
    for size in kernel.sizes:
        values[size.name] = size.solve(values)

    flat_shape = tuple(values[inputs[0].name].shape) if kernel.is_flat else None
    for param in inputs:
        shape = param.shape(values) if flat_shape is None else flat_shape
        if tuple(values[param.name].shape) != shape:
            why = f"like '{inputs[0].name}'" if kernel.is_flat else f"[{', '.join(param.dims)}]"
            raise _wrong_shape(kernel, param, values, f"{list(shape)} ({why})")

    shapes = {}
    for param in _tensors(kernel, "out"):
        shapes[param.name] = shape = param.shape(values) if flat_shape is None else flat_shape
        if any(extent < 0 for extent in shape):
            raise ValueError(f"{kernel.name}: '{param.name}' would have shape {list(shape)}")
    return shapes


# ---- Strides, which count elements. The framework gives _strides and _is_dense ----


def _span(shape: _Integers, strides: _Integers) -> int:
    """The elements from a tensor's first to its last."""
    return 1 + sum(max(n - 1, 0) * abs(stride) for n, stride in zip(shape, strides, strict=True))


def _may_repeat(shape: _Integers, strides: _Integers) -> bool:
    """Whether two elements might have one address."""
    span = 1
    for stride, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and stride < span:
            return 0 not in shape
        span += (extent - 1) * stride
    return False


def _fits(param: _Tensor, values: _Values) -> bool:
    tensor = values[param.name]
    if param.strides is None:
        return _is_dense(tensor)
    if param.role != "in" and _may_repeat(tensor.shape, _strides(tensor)):
        return False
    triples = zip(tensor.shape, _strides(tensor), param.strides(values), strict=True)
    return all(extent <= 1 or given == wanted for extent, given, wanted in triples)


def _choose_strides(kernel: _Kernel, tensors: list[_Tensor], values: _Values) -> None:
    """Takes the tensors' own if they all fit; else strides wide enough for copies of them."""
    for stride in kernel.strides:
        values[stride.name] = stride.solve(values)
    if all(_fits(param, values) for param in tensors if param.strides):
        return
    values.update((stride.name, 0) for stride in kernel.strides)
    for stride in reversed(kernel.strides):
        values[stride.name] = max(
            (
                _span(param.shape(values), param.strides(values))
                for param in tensors
                if param.strides
                and param.strides(values) != param.strides({**values, stride.name: 1})
            ),
            default=1,
        )


def _strides_of_copy(kernel: _Kernel, param: _Tensor, values: _Values) -> _Integers:
    """Empty for a dense copy."""
    tensor = values[param.name]
    strides = param.strides(values) if param.strides else ()
    if strides and _may_repeat(tensor.shape, strides):
        raise ValueError(
            f"{kernel.name}: '{param.name}' must have strides {list(strides)}, which overlap,"
            f" so it cannot be copied from {list(_strides(tensor))}"
        )
    return strides


# ---- What a call gives ----

_OK, _BAD_ARGUMENT, _NO_MEMORY, _CHECK_FAILED = 0, 1, 2, 3


def _results(kernel: _Kernel, values: _Values) -> typing.Any:
    outputs = tuple(values[param.name] for param in _tensors(kernel, "out"))
    return outputs[0] if len(outputs) == 1 else outputs or None


def _failure(kernel: _Kernel, status: int, values: _Values) -> Exception:
    if status == _BAD_ARGUMENT:
        given = ", ".join(f"{k} = {v}" for k, v in values.items() if isinstance(v, int | float))
        needs = "; ".join(kernel.requires) or "sizes that are neither negative nor too large"
        return ValueError(f"{kernel.name} cannot take {given}. It requires: {needs}")
    if status == _NO_MEMORY:
        return MemoryError(f"{kernel.name} could not allocate its scratch")
    return RuntimeError(f"{kernel.name} cannot run on this device, or its launch was refused")
