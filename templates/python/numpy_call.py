# ---- Arrays ----


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Function(_Kernel):
    source: str
    faults: tuple[type[Exception], ...] | None = None  # of a checked kernel: one for each site


@dataclasses.dataclass(frozen=True, eq=False)
class Packed:
    """An input as a kernel's pack function laid it out."""

    packer: str
    shape: tuple[int, ...]  # of the plain array
    memory: np.ndarray = dataclasses.field(repr=False)

    def __reduce__(self) -> typing.NoReturn:
        raise TypeError("a packed layout may change with the source, so it is never stored")


# The types that NumPy lacks travel as their bits. Arrays of ml_dtypes have these names.
_BITS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}

_min, _max = min, max


def _select(condition: bool, chosen: int, otherwise: int) -> int:
    return chosen if condition else otherwise


def _elements(array: np.ndarray) -> int:
    return array.size


def _is_dense(array: np.ndarray | Packed) -> bool:
    return isinstance(array, Packed) or array.flags.c_contiguous


def _strides(array: np.ndarray | Packed) -> _Integers:
    """A dense array's come from its shape, since NumPy's are arbitrary at extents of 0 and 1."""
    if not _is_dense(array):
        return tuple(stride // array.itemsize for stride in array.strides)
    strides, step = [], 1
    for extent in reversed(array.shape):
        strides.append(step)
        step *= extent
    return tuple(reversed(strides))


@functools.cache
def _dtype(name: str) -> np.dtype:
    return np.dtype(_BITS.get(name, name))


# ---- Checking arguments ----


def _array(label: str, param: _Tensor, value: typing.Any) -> np.ndarray:
    """The same memory, as a plain array."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{label} must be a NumPy array, not {type(value).__name__}")
    if param.role == "inout" and not value.flags.writeable:
        raise ValueError(f"{label} is written in place, but it is read-only")
    array, dtype = np.asarray(value), _dtype(param.dtype)
    if array.dtype in (dtype, dtype.newbyteorder()):
        return array
    if param.dtype in _BITS and array.dtype.name == param.dtype and array.dtype.isnative:
        return array.view(dtype)
    wanted = f"{dtype}, the bits of {param.dtype}" if param.dtype in _BITS else dtype
    raise TypeError(f"{label} must be {wanted}, not {array.dtype}")


def _packed(label: str, param: _Tensor, value: typing.Any) -> Packed:
    if not isinstance(value, Packed) or value.packer != param.packer:
        raise TypeError(f"{label} is packed: it must come from this module's {param.packer}()")
    return value


def _number(label: str, param: _Scalar, value: typing.Any) -> int | float:
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if param.ctype in (ctypes.c_float, ctypes.c_double):
        if not isinstance(value, int | float):
            raise TypeError(f"{label} must be a real number, not {type(value).__name__}")
    elif not isinstance(value, int):
        raise TypeError(f"{label} must be an integer, not {type(value).__name__}")
    elif param.ctype(value).value != value:
        raise ValueError(f"{label} is out of its type's range: {value}")
    return value


def _checked(kernel: _Kernel, arguments: typing.Sequence[typing.Any]) -> _Values:
    values = dict(zip(kernel.arguments, arguments, strict=True))
    for param in kernel.params:
        if param.name in values:
            check = _number if isinstance(param, _Scalar) else _packed if param.packer else _array
            values[param.name] = check(f"{kernel.name}: '{param.name}'", param, values[param.name])
    return values


def _check_apart(kernel: _Kernel, values: _Values) -> None:
    """No order of writes is promised, so an element may be written by only one name."""
    written = [param.name for param in _tensors(kernel, "inout")]
    for place, name in enumerate(written):
        array, label = values[name], f"{kernel.name}: '{name}' is written in place"
        if _may_repeat((*array.shape, array.itemsize), (*array.strides, 1)):
            raise ValueError(f"{label}, but with strides {array.strides} its elements may overlap")
        for other in written[:place]:
            if np.shares_memory(array, values[other]):
                raise ValueError(f"{label}, but shares memory with '{other}', which is too")


# ---- Laying arrays out as the kernel expects ----


def _is_addressable(param: _Tensor, array: np.ndarray) -> bool:
    """Whether C can reach its elements through a pointer and strides."""
    if not (array.dtype.isnative and array.flags.aligned):
        return False
    if param.alignment > 1 and array.ctypes.data % param.alignment:
        return False
    return _is_dense(array) or not any(stride % array.itemsize for stride in array.strides)


def _copy(param: _Tensor, array: np.ndarray, strides: _Integers = ()) -> np.ndarray:
    dtype = _dtype(param.dtype)
    if not strides or array.size == 0:
        return np.array(array, dtype, order="C")
    memory = np.empty(_span(array.shape, strides), dtype)
    start = sum((1 - n) * step for n, step in zip(array.shape, strides, strict=True) if step < 0)
    steps = [stride * dtype.itemsize for stride in strides]
    copy = np.ndarray(array.shape, dtype, memory, start * dtype.itemsize, steps)
    copy[...] = array
    return copy


def _lay_out(kernel: _Kernel, values: _Values, must_be_dense: bool = False) -> _Values:
    """The values, with run-time strides, and a copy of each array that cannot serve as it is."""
    laid = dict(values)
    tensors = [param for param in _tensors(kernel, "in", "inout", "out") if not param.packer]
    read = [values[param.name] for param in tensors if param.role == "in"]
    for param in tensors:
        array = values[param.name]
        is_read = param.role == "inout" and any(np.may_share_memory(array, a) for a in read)
        if is_read or not _is_addressable(param, array) or (must_be_dense and not _is_dense(array)):
            laid[param.name] = _copy(param, array)
    if kernel.strides:
        _choose_strides(kernel, tensors, laid)
    for param in tensors:
        if not _fits(param, laid):
            laid[param.name] = _copy(param, laid[param.name], _strides_of_copy(kernel, param, laid))
    return laid


# ---- Calling ----


class _Check(ctypes.Structure):
    """The header's kiln_check."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("site", "value", "limit")),
        ("index", ctypes.c_int64 * 12),
        ("number", ctypes.c_double),
        *((name, ctypes.c_int) for name in ("rank", "line")),
        *((name, ctypes.c_char_p) for name in ("text", "tensor", "indices", "source")),
    )


def _fault(kernel: _Function, check: _Check) -> Exception:
    kind = kernel.faults[check.site - 1]
    strings = (check.text, check.tensor, check.indices, check.source)
    text, tensor, indices, source = (string.decode(errors="replace") for string in strings)
    if kind is IndexError:
        text += f": it is {check.value}, in a dimension of {check.limit}"
    elif kind is AssertionError and tensor:
        is_integer = float(check.value) == check.number
        text += f"; '{tensor}' holds {check.value if is_integer else check.number}"
    pairs = zip(indices.split(", "), check.index[: check.rank], strict=False)
    place = ", ".join(f"{name} = {value}" for name, value in pairs)
    return kind(f"{kernel.name}, line {check.line}: {text}{place and ', at '}{place}\n    {source}")


@functools.cache
def _library(source: str) -> ctypes.CDLL:
    library = _load(_c_commands(), _source(source), _cache("numpy"))
    # A forked child has none of OpenMP's threads, and would wait for them for ever.
    if limit := getattr(library, "omp_set_num_threads", None):
        os.register_at_fork(after_in_child=lambda: limit(1))
    return library


def _argument(param: _Tensor | _Scalar, value: typing.Any) -> typing.Any:
    if isinstance(param, _Scalar):
        return param.ctype(value)
    return ctypes.c_void_p((value.memory if param.packer else value).ctypes.data)


def _call(kernel: _Function, values: _Values, check: _Check | None) -> int:
    passed = [_argument(param, values[param.name]) for param in kernel.params]
    if check is not None:
        passed.append(ctypes.byref(check))
    return getattr(_library(kernel.source), kernel.name)(*passed)


def _run(kernel: _Function, *arguments: typing.Any) -> typing.Any:
    values = _checked(kernel, arguments)
    shapes = _solve_sizes(kernel, values)
    _check_apart(kernel, values)
    for param in _tensors(kernel, "out"):
        make = np.zeros if param.starts_at_zero else np.empty
        values[param.name] = make(shapes[param.name], _dtype(param.dtype))

    check = None if kernel.faults is None else _Check()
    laid = _lay_out(kernel, values)
    status = _call(kernel, laid, check)
    if status == _BAD_ARGUMENT and kernel.strides:
        # A requirement such as ld >= N may rule out the arrays' own strides, but not a copy's.
        laid = _lay_out(kernel, values, must_be_dense=True)
        status = _call(kernel, laid, check)
    if status not in (_OK, _CHECK_FAILED):
        raise _failure(kernel, status, laid)

    for param in _tensors(kernel, "inout", "out"):
        if laid[param.name] is not values[param.name]:
            values[param.name][...] = laid[param.name]
    if status == _CHECK_FAILED:
        raise _fault(kernel, check)
    return _results(kernel, values)


def _pack(kernel: _Function, array: np.ndarray, *arguments: typing.Any) -> Packed:
    memory = _run(kernel, array, *arguments)
    return Packed(kernel.name, array.shape, memory)
