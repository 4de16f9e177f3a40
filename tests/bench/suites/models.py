"""Whole models from kiln_torch.export, untuned, against ONNX Runtime. The weights are seeded."""

import ctypes
import functools
import statistics
from collections.abc import Callable

import kiln_torch
import torch
import torchvision
import transformers
from harness.frameworks import returning
from harness.model import ALL_CORES, Figure, Suite
from harness.onnx_runtime import session_of
from harness.timing import race
from harness.tools import KILN, WORK, native_section, run, shared_object
from harness.worker import in_worker

TOKENS = 128
PEER = "ONNX Runtime"


def tokens() -> torch.Tensor:
    return torch.randint(30000, (1, TOKENS))


def image() -> torch.Tensor:
    return torch.randn(1, 3, 224, 224)


MODELS = {
    "BERT-base": (lambda: transformers.BertModel(transformers.BertConfig()), tokens),
    "ResNet-18": (torchvision.models.resnet18, image),
    "MobileNetV2": (torchvision.models.mobilenet_v2, image),
}


class FirstResult(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result = self.model(x)
        return result if isinstance(result, torch.Tensor) else result[0]


@functools.cache
@torch.no_grad()
def prepared(name: str) -> float:
    """Writes both sides' files. Gives the error of PyTorch's f32 result against its f64 one."""
    torch.manual_seed(0)
    make_model, make_input = MODELS[name]
    model, x, directory = FirstResult(make_model()).eval(), make_input(), WORK / "models" / name
    kiln_torch.export(model, (x,), directory)
    run(KILN, "gen", directory / "model.kiln", "--team", "--isa", native_section(), "-o", directory)
    torch.onnx.export(model, (x,), directory / "model.onnx", verbose=False, external_data=False)
    single = model(x)
    exact = model.double()(x.double() if x.is_floating_point() else x)
    torch.save((x, exact), directory / "example.pt")
    return (single - exact).norm().item()


def exported_call(name: str, x: torch.Tensor, y: torch.Tensor) -> Callable[[], torch.Tensor]:
    directory = WORK / "models" / name
    sources = [directory / "model.c", directory / "model_model.c"]
    library = ctypes.CDLL(str(shared_object("cc", sources, ["-O2", "-fopenmp"])))
    weights, model = (directory / "model.safetensors").read_bytes(), ctypes.c_void_p()
    if library.model_open(weights, ctypes.c_int64(len(weights)), ctypes.byref(model)):
        raise RuntimeError("model_open failed")

    def call() -> torch.Tensor:
        if library.model_run(model, ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr())):
            raise RuntimeError("model_run failed")
        return y

    return call


def timed(name: str, threads: int) -> tuple[float, float]:
    """The peer's time over kiln's, and kiln's error."""
    directory = WORK / "models" / name
    x, exact = torch.load(directory / "example.pt")
    session = session_of((directory / "model.onnx").read_bytes(), threads)
    calls = {
        "kiln": exported_call(name, x, torch.empty(exact.shape)),
        PEER: lambda: torch.from_numpy(session.run(None, {"x": x.numpy()})[0]),
    }
    errors = {side: (call() - exact).norm().item() for side, call in calls.items()}
    if not all(error <= 1e-4 * exact.norm() for error in errors.values()):
        raise ValueError(f"a result is wrong: the errors are {errors}")
    times = race([returning(side, call) for side, call in calls.items()], threads)
    return times[PEER] / times["kiln"], errors["kiln"]


@functools.cache
def measured(name: str, threads: int) -> tuple[float, float]:
    prepared(name)
    return in_worker(threads, timed, name, threads)


def speed_figures(threads: int, cores: str) -> list[Figure]:
    def ratio(name: str, _rows: object = None) -> float:
        return measured(name, threads)[0]

    def mean(_rows: object) -> float:
        return statistics.geometric_mean(map(ratio, MODELS))

    subject = f"{PEER}'s time over kiln's on {cores}"
    each = [Figure(f"{subject}: {x}", functools.partial(ratio, x), least=0.9) for x in MODELS]
    return [*each, Figure(f"{subject}: geometric mean", mean, least=1.1)]


def error_figure(name: str) -> Figure:
    subject = f"kiln's error against f64 over PyTorch's: {name}"
    return Figure(subject, lambda _: measured(name, 1)[1] / prepared(name), most=2)


SUITE = Suite(
    figures=[
        *speed_figures(1, "one core"),
        *speed_figures(ALL_CORES, "all cores"),
        *map(error_figure, MODELS),
    ]
)
