# ---- Autograd and vmap ----

_KERNELS: dict[str, _Op] = {}
_MUTATING: list[typing.Any] = []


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


def _register_autograd(kernel: _Op, vjp: _Op) -> None:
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


def _call_merged(kernel: _Op, values: _Values, size: int) -> tuple[torch.Tensor, ...]:
    """Calls a batch kernel on tensors with two batch dimensions."""
    inputs = _tensors(kernel, "in", "inout")
    outer = (size, values[inputs[0].name].shape[1])
    merged = values | {param.name: values[param.name].flatten(0, 1) for param in inputs}
    results = OPS[kernel.name](*(merged[name] for name in kernel.arguments))
    for param in _tensors(kernel, "inout"):
        values[param.name].copy_(merged[param.name].unflatten(0, outer))
    return tuple(result.unflatten(0, outer) for result in _as_tuple(results))


def _register_vmap(kernel: _Op) -> None:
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


def _register(kernel: _Op) -> None:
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
