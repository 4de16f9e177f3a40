"""PyTorch custom ops over the generated files beside this one, which are built on first use."""

import ctypes
import fcntl
import functools
import hashlib
import os
import pathlib
import platform
import shlex
import shutil
import subprocess
import tempfile
import typing

import torch

# Every op by name, for torch.library.opcheck and the like. These take no defaults.
OPS: dict[str, typing.Any] = {}

# One call's tensors, scalars and sizes, by name. Integers are symbolic under torch.compile.
_Values = dict[str, typing.Any]
_Integers = tuple[typing.Any, ...]


class _Files(typing.NamedTuple):
    name: str
    namespace: str  # of the ops; it changes with the code, so that no cache confuses two versions
    devices: tuple[str, ...]


class _Tensor(typing.NamedTuple):
    name: str
    role: str  # "in", "out" or "inout"
    dtype: torch.dtype
    dims: tuple[str, ...]  # as the source has them
    shape: typing.Callable[[_Values], _Integers]
    strides: typing.Callable[[_Values], _Integers] | None = None  # None: dense
    starts_at_zero: bool = False  # an output that the kernel may not write all of
    alignment: int = 1  # in bytes, of the structs that a tensor of bytes holds


class _Scalar(typing.NamedTuple):
    name: str
    ctype: typing.Any


class _Size(typing.NamedTuple):
    name: str
    solve: typing.Callable[[_Values], typing.Any]


class _Kernel(typing.NamedTuple):
    files: _Files
    name: str
    schema: str
    arguments: tuple[str, ...]  # of the op
    params: tuple[_Tensor | _Scalar, ...]  # of the C function
    sizes: tuple[_Size, ...]  # that follow from shapes, each perhaps from those before it
    strides: tuple[_Size, ...]  # that are chosen at run time
    requires: tuple[str, ...]
    workspace: tuple[int, ...]  # the places of the params that its size depends on
    is_flat: bool = False  # pointwise: the tensors have any one shape
    is_batch: bool = False  # another kernel's batch
    vjp: str | None = None
    batch: str | None = None


_KERNELS: dict[str, _Kernel] = {}
_MUTATING: list[typing.Any] = []


# ---- Building ----


def _compiler(variable: str, *names: str) -> list[str]:
    if os.environ.get(variable):
        return shlex.split(os.environ[variable])
    for name in names:
        if shutil.which(name):
            return [name]
    raise RuntimeError(f"there is no {names[0]} on PATH; set {variable} to name a compiler")


def _commands(arch: str | None) -> list[list[str]]:
    """The commands to try in turn, for a CUDA architecture or else for the CPU."""
    if arch:
        nvcc = _compiler("NVCC", "nvcc", "/usr/local/cuda/bin/nvcc")
        return [[*nvcc, f"-arch={arch}", "-O2", "-shared", "-Xcompiler", "-fPIC"]]
    plain = [*_compiler("CC", "cc", "gcc", "clang"), "-O2", "-shared", "-fPIC"]
    return [[*plain, "-fopenmp"], plain]


def _compile(commands: list[list[str]], source: pathlib.Path, library: pathlib.Path) -> None:
    """The library appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=library.parent) as directory:
        partial = pathlib.Path(directory, library.name)
        for command in commands:
            words = [*command, str(source), "-o", str(partial), "-lm"]
            result = subprocess.run(words, capture_output=True, text=True, errors="replace")
            if result.returncode == 0:
                partial.replace(library)
                return
    raise RuntimeError(f"could not build {source.name}: {shlex.join(words)}\n{result.stderr}")


@functools.cache
def _library(name: str, arch: str | None) -> ctypes.CDLL:
    here = pathlib.Path(__file__).resolve().parent
    source = here / (f"{name}_cuda.cu" if arch else f"{name}.c")
    commands = _commands(arch)
    identity = (commands, platform.machine(), platform.libc_ver())
    digest = hashlib.sha256(repr(identity).encode())
    digest.update(source.with_suffix(".h").read_bytes() + source.read_bytes())

    root = os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache"
    library = pathlib.Path(root, "kiln", "torch", f"{name}-{digest.hexdigest()[:24]}.so")
    if not library.exists():
        if arch and any(mark in f"{source}{library}" for mark in '"$`\\'):
            raise RuntimeError(f"nvcc's shell would misread the path {source} or {library}")
        library.parent.mkdir(parents=True, exist_ok=True)
        with library.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(commands, source, library)
    return ctypes.CDLL(str(library))


# ---- Checking arguments, and working out sizes ----


def _div(a: typing.Any, b: typing.Any) -> typing.Any:
    return 0 if b == 0 else a // b


def _mod(a: typing.Any, b: typing.Any) -> typing.Any:
    return 0 if b == 0 else a % b


def _signed(number: int) -> int:
    """An op's integers are i64, so a u64 travels as its bits."""
    return number - 2**64 if 2**63 <= number < 2**64 else number


def _tensors(kernel: _Kernel, *roles: str) -> list[_Tensor]:
    return [p for p in kernel.params if isinstance(p, _Tensor) and p.role in roles]


def _wrong_shape(kernel: _Kernel, param: _Tensor, values: _Values, wanted: str) -> ValueError:
    given = list(values[param.name].shape)
    return ValueError(f"{kernel.name}: '{param.name}' must have shape {wanted}, not {given}")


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
        if not kernel.is_flat and tensor.dim() != len(param.dims):
            raise _wrong_shape(kernel, param, values, f"[{', '.join(param.dims)}]")


def _prepare(kernel: _Kernel, arguments: typing.Sequence[typing.Any]) -> _Values:
    """Checks the arguments, and adds the sizes and new outputs. It reads no tensor's data."""
    values = dict(zip(kernel.arguments, arguments, strict=True))
    inputs = _tensors(kernel, "in", "inout")
    first = values[inputs[0].name] if inputs else None
    if inputs:
        _check_kinds(kernel, inputs, values)
    for size in kernel.sizes:
        values[size.name] = size.solve(values)

    flat_shape = tuple(first.shape) if first is not None and kernel.is_flat else None
    for param in inputs:
        shape = param.shape(values) if flat_shape is None else flat_shape
        if tuple(values[param.name].shape) != shape:
            why = f"like '{inputs[0].name}'" if kernel.is_flat else f"[{', '.join(param.dims)}]"
            raise _wrong_shape(kernel, param, values, f"{list(shape)} ({why})")

    device = values["device"] if first is None else first.device
    for param in _tensors(kernel, "out"):
        shape = param.shape(values) if flat_shape is None else flat_shape
        if any(extent < 0 for extent in shape):
            raise ValueError(f"{kernel.name}: '{param.name}' would have shape {list(shape)}")
        make = torch.zeros if param.starts_at_zero else torch.empty
        values[param.name] = make(shape, dtype=param.dtype, device=device)
    return values


def _results(kernel: _Kernel, values: _Values) -> typing.Any:
    outputs = tuple(values[param.name] for param in _tensors(kernel, "out"))
    return outputs[0] if len(outputs) == 1 else outputs or None


# ---- Laying tensors out as the kernel expects ----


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


def _overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    low, high = (a, b) if a.data_ptr() <= b.data_ptr() else (b, a)
    return high.data_ptr() - low.data_ptr() < _span(low.shape, low.stride()) * low.element_size()


def _fits(param: _Tensor, values: _Values) -> bool:
    tensor = values[param.name]
    if param.strides is None:
        return tensor.is_contiguous()
    if param.role != "in" and _may_repeat(tensor.shape, tensor.stride()):
        return False
    triples = zip(tensor.shape, tensor.stride(), param.strides(values), strict=True)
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


class _Copy:
    """A tensor's stand-in, with the kernel's strides. PyTorch's cannot be negative, so it holds
    those dimensions flipped."""

    def __init__(self, kernel: _Kernel, param: _Tensor, values: _Values) -> None:
        self.original = tensor = values[param.name]
        strides = param.strides(values) if param.strides else ()
        self.flipped = [d for d, stride in enumerate(strides) if stride < 0]
        if not strides:
            self.tensor = tensor.new_empty(tensor.shape)
        elif _may_repeat(tensor.shape, strides):
            raise ValueError(
                f"{kernel.name}: '{param.name}' must have strides {list(strides)}, which overlap,"
                f" so it cannot be copied from {list(tensor.stride())}"
            )
        else:
            self.tensor = tensor.new_empty_strided(tensor.shape, list(map(abs, strides)))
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


def _scalar(kernel: _Kernel, param: _Scalar, value: typing.Any) -> typing.Any:
    converted = param.ctype(value)
    if param.ctype in (ctypes.c_int32, ctypes.c_uint32) and converted.value != value:
        raise ValueError(f"{kernel.name}: '{param.name}' is out of its type's range: {value}")
    return converted


def _launch(kernel: _Kernel, device: torch.device, arguments: list[typing.Any]) -> int:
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


def _failure(kernel: _Kernel, status: int, values: _Values) -> Exception:
    if status == 1:
        given = ", ".join(f"{k} = {v}" for k, v in values.items() if isinstance(v, int | float))
        needs = "; ".join(kernel.requires) or "sizes that are neither negative nor too large"
        return ValueError(f"{kernel.name} cannot take {given}. It requires: {needs}")
    if status == 2:
        return MemoryError(f"{kernel.name} could not allocate its scratch")
    return RuntimeError(f"{kernel.name} cannot run on this device, or its launch was refused")


def _run(kernel: _Kernel, arguments: typing.Sequence[typing.Any]) -> typing.Any:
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


# ---- Autograd and vmap ----


def _call(op: typing.Any, *arguments: typing.Any) -> typing.Any:
    """Refuses the derivatives that PyTorch would get wrong for a custom op, and say nothing."""
    for argument in arguments:
        if not isinstance(argument, torch.Tensor):
            continue
        if torch.autograd.forward_ad.unpack_dual(argument).tangent is not None:
            raise NotImplementedError("kiln's ops have no forward-mode derivative")
        if argument.requires_grad and torch.is_grad_enabled() and op in _MUTATING:
            raise RuntimeError(
                "an op that writes in place has no derivative, but an argument requires grad;"
                " call it under torch.no_grad()"
            )
    return op(*arguments)


def _as_tuple(results: typing.Any) -> tuple[typing.Any, ...]:
    return results if isinstance(results, tuple) else () if results is None else (results,)


def _is_float(param: _Tensor) -> bool:
    return param.dtype.is_floating_point or param.dtype.is_complex


def _register_autograd(kernel: _Kernel, vjp: _Kernel) -> None:
    inputs = _tensors(kernel, "in")
    seeded = [_is_float(param) for param in _tensors(kernel, "out")]
    seeds = [param.name for param in _tensors(vjp, "in")[len(inputs) :]]
    varied = [param.name for param in inputs if _is_float(param)]
    names = [param.name for param in inputs]

    def setup_context(ctx: typing.Any, inputs: tuple[typing.Any, ...], output: typing.Any) -> None:
        ctx.values = dict(zip(kernel.arguments, inputs, strict=True))
        ctx.save_for_backward(*(ctx.values.pop(name) for name in names))

    def backward(ctx: typing.Any, *grads: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        values = dict(zip(names, ctx.saved_tensors, strict=True)) | ctx.values
        floats = (grad for grad, is_seed in zip(grads, seeded, strict=True) if is_seed)
        values.update(zip(seeds, floats, strict=True))
        results = OPS[vjp.name](*(values[name] for name in vjp.arguments))
        found = dict(zip(varied, _as_tuple(results), strict=True))
        return tuple(found.get(name) for name in kernel.arguments)

    OPS[kernel.name].register_autograd(backward, setup_context=setup_context)


def _call_merged(kernel: _Kernel, values: _Values, size: int) -> tuple[torch.Tensor, ...]:
    """Calls a batch kernel on tensors with two batch dimensions."""
    inputs = _tensors(kernel, "in", "inout")
    outer = (size, values[inputs[0].name].shape[1])
    merged = values | {param.name: values[param.name].flatten(0, 1) for param in inputs}
    results = OPS[kernel.name](*(merged[name] for name in kernel.arguments))
    for param in _tensors(kernel, "inout"):
        values[param.name].copy_(merged[param.name].unflatten(0, outer))
    return tuple(result.unflatten(0, outer) for result in _as_tuple(results))


def _register_vmap(kernel: _Kernel) -> None:
    def rule(info: typing.Any, in_dims: _Integers, *arguments: typing.Any) -> typing.Any:
        values = dict(zip(kernel.arguments, arguments, strict=True))
        dims = dict(zip(kernel.arguments, in_dims, strict=True))
        for param in _tensors(kernel, "in", "inout"):
            tensor, dim = values[param.name], dims[param.name]
            if dim is not None:
                values[param.name] = tensor.movedim(dim, 0)
            elif param.role == "in":
                values[param.name] = tensor.expand(info.batch_size, *tensor.shape)
            else:
                raise ValueError(f"{kernel.name} writes '{param.name}', so vmap must map over it")
        if kernel.is_batch:
            results = _call_merged(kernel, values, info.batch_size)
        else:
            batch = _KERNELS[kernel.batch or kernel.name]
            results = _as_tuple(OPS[batch.name](*(values[name] for name in batch.arguments)))
        if len(results) == 1:
            return results[0], 0
        return results or None, (0,) * len(results) or None

    OPS[kernel.name].register_vmap(rule)


def _register(kernel: _Kernel) -> None:
    """Its vjp must be registered already."""
    _KERNELS[kernel.name] = kernel
    op = OPS[kernel.name] = torch.library.custom_op(
        f"{kernel.files.namespace}::{kernel.name}",
        lambda *arguments: _run(kernel, arguments),
        mutates_args=[param.name for param in _tensors(kernel, "inout")],
        schema=kernel.schema,
    )
    if _tensors(kernel, "inout"):
        _MUTATING.append(op)
    op.register_fake(lambda *arguments: _results(kernel, _prepare(kernel, arguments)))
    if kernel.vjp:
        _register_autograd(kernel, _KERNELS[kernel.vjp])
    if kernel.batch or kernel.is_batch or kernel.is_flat:
        _register_vmap(kernel)
