# ---- Ops. Their integers are symbolic under torch.compile ----


class _Files(typing.NamedTuple):
    name: str
    namespace: str  # of the ops; it changes with the code, so that no cache confuses two versions
    devices: tuple[str, ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Op(_Kernel):
    files: _Files
    schema: str
    workspace: tuple[int, ...]  # the places of the params that its size depends on
    is_batch: bool = False  # another kernel's batch
    vjp: str | None = None
    batch: str | None = None


_min, _max, _select = torch.sym_min, torch.sym_max, torch.sym_ite
_elements, _strides = torch.Tensor.numel, torch.Tensor.stride
_is_dense = torch.Tensor.is_contiguous


def _signed(number: int) -> int:
    """An op's integers are i64, so a u64 travels as its bits."""
    return number - 2**64 if 2**63 <= number < 2**64 else number


def _check_kinds(kernel: _Kernel, inputs: list[_Tensor], values: _Values) -> None:
    first = inputs[0].name
    for param in inputs:
        tensor, label = values[param.name], f"{kernel.name}: '{param.name}'"
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{label} must be a tensor, not {tensor!r}")
        if tensor.dtype != param.dtype:
            raise TypeError(f"{label} must be {param.dtype}, not {tensor.dtype}")
        if tensor.device != values[first].device:
            raise ValueError(
                f"{label} is on {tensor.device}, but '{first}' is on {values[first].device}"
            )


def _prepare(kernel: _Op, arguments: typing.Sequence[typing.Any]) -> _Values:
    """Checks the arguments, and adds the sizes and new outputs. It reads no tensor's data."""
    values = dict(zip(kernel.arguments, arguments, strict=True))
    inputs = _tensors(kernel, "in", "inout")
    if inputs:
        _check_kinds(kernel, inputs, values)
    shapes = _solve_sizes(kernel, values)
    device = values[inputs[0].name].device if inputs else values["device"]
    for param in _tensors(kernel, "out"):
        make = torch.zeros if param.starts_at_zero else torch.empty
        values[param.name] = make(shapes[param.name], dtype=param.dtype, device=device)
    return values


# ---- Laying tensors out as the kernel expects ----


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    low, high = (a, b) if a.data_ptr() <= b.data_ptr() else (b, a)
    return high.data_ptr() - low.data_ptr() < _span(low.shape, low.stride()) * low.element_size()


class _Copy:
    """A tensor's stand-in, with the kernel's strides. PyTorch's cannot be negative, so it holds
    those dimensions flipped."""

    def __init__(self, kernel: _Kernel, param: _Tensor, values: _Values) -> None:
        self.original = tensor = values[param.name]
        strides = _strides_of_copy(kernel, param, values)
        self.flipped = [d for d, stride in enumerate(strides) if stride < 0]
        if strides:
            self.tensor = tensor.new_empty_strided(tensor.shape, list(map(abs, strides)))
        else:
            self.tensor = tensor.new_empty(tensor.shape)
        if param.role != "out" or param.starts_at_zero:
            self.tensor.copy_(self._flip(tensor))
        start = sum((1 - tensor.shape[d]) * strides[d] for d in self.flipped)
        self.pointer = self.tensor.data_ptr() + start * tensor.element_size()

    def _flip(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.flip(self.flipped) if self.flipped else tensor

    def write_back(self) -> None:
        self.original.copy_(self._flip(self.tensor))


def _needs_copy(param: _Tensor, tensors: list[_Tensor], values: _Values) -> bool:
    if not _fits(param, values) or values[param.name].data_ptr() % param.alignment:
        return True
    return param.role == "inout" and any(
        other is not param and _overlap(values[param.name], values[other.name]) for other in tensors
    )


# ---- Calling ----


@functools.cache
def _library(name: str, arch: str | None) -> ctypes.CDLL:
    """For a CUDA architecture, or else for the CPU."""
    cache = _cache("torch")
    if not arch:
        return _load(_c_commands(), _source(f"{name}.c"), cache)
    source = _source(f"{name}_cuda.cu")
    if any(mark in f"{source}{cache}" for mark in '"$`\\'):
        raise RuntimeError(f"nvcc's shell would misread the path {source} or {cache}")
    nvcc = _compiler("NVCC", "nvcc", "/usr/local/cuda/bin/nvcc")
    return _load([[*nvcc, f"-arch={arch}", "-O2", "-shared", "-Xcompiler", "-fPIC"]], source, cache)


def _scalar(kernel: _Kernel, param: _Scalar, value: typing.Any) -> typing.Any:
    converted = param.ctype(value)
    if param.ctype in (ctypes.c_int32, ctypes.c_uint32) and converted.value != value:
        raise ValueError(f"{kernel.name}: '{param.name}' is out of its type's range: {value}")
    return converted


def _launch(kernel: _Op, device: torch.device, arguments: list[typing.Any]) -> int:
    files = kernel.files
    if device.type not in files.devices:
        target = {"cpu": "c", "cuda": "cuda"}.get(device.type)
        fix = f"; generate it with {target} among the targets of -t" if target else ""
        raise ValueError(f"{kernel.name} runs on {' or '.join(files.devices)}, not {device}{fix}")
    if device.type == "cpu":
        return getattr(_library(files.name, None), kernel.name)(*arguments)
    major, minor = torch.cuda.get_device_capability(device)
    library = _library(files.name, f"sm_{major}{minor}")
    measure = getattr(library, f"{kernel.name}_cuda_workspace")
    measure.restype = ctypes.c_int64
    size = measure(*(arguments[place] for place in kernel.workspace))
    with torch.cuda.device(device):
        # The allocator reuses this only for later work on the same stream.
        scratch = torch.empty(size, dtype=torch.uint8, device=device) if size > 0 else None
        return getattr(library, f"{kernel.name}_cuda_with")(
            *arguments,
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
            ctypes.c_void_p(None if scratch is None else scratch.data_ptr()),
        )


def _run(kernel: _Op, arguments: typing.Sequence[typing.Any]) -> typing.Any:
    values = _prepare(kernel, arguments)
    tensors = _tensors(kernel, "in", "inout", "out")
    if kernel.strides:
        _choose_strides(kernel, tensors, values)
    copies = {p.name: _Copy(kernel, p, values) for p in tensors if _needs_copy(p, tensors, values)}

    passed = []
    for param in kernel.params:
        if isinstance(param, _Scalar):
            passed.append(_scalar(kernel, param, values[param.name]))
        elif param.name in copies:
            passed.append(ctypes.c_void_p(copies[param.name].pointer))
        else:
            passed.append(ctypes.c_void_p(values[param.name].data_ptr()))
    status = _launch(kernel, values[tensors[0].name].device, passed)
    if status:
        raise _failure(kernel, status, values)

    for param in tensors:
        if param.role != "in" and param.name in copies:
            copies[param.name].write_back()
    return _results(kernel, values)
