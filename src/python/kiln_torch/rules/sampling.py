"""`grid_sample`: reads an image at positions that a second tensor gives, from -1 to 1."""

from kiln_torch.errors import UnsupportedError
from kiln_torch.rules.registry import rule
from kiln_torch.rules.views import chosen
from kiln_torch.rules.windows import TAPS, over
from kiln_torch.sizes import Point, Size, extent
from kiln_torch.values import Value, constant, literal
from kiln_torch.writer import Writer

LINEAR, NEAREST = 0, 1
ZEROS, BORDER, REFLECTION = range(3)


def in_pixels(writer: Writer, unit: Value, size: Size, padding: int, is_aligned: bool) -> Value:
    """-1 and 1 are the centres of the end pixels if `is_aligned`, and else their outer edges."""
    last = literal(size - 1, unit.dtype)
    span, start = (last, "") if is_aligned else (literal(size, unit.dtype), " - 0.5")

    def formula(point: Point) -> str:
        text = f"({unit.at(point)} + 1)"
        if padding == REFLECTION:
            text = f"(2 - abs({text} % 4 - 2))"
        text = f"{text} * ({span} / 2){start}"
        return text if padding == ZEROS else f"clamp({text}, 0, {last})"

    return writer.define(unit.shape, unit.dtype, formula, "position")


@rule("grid_sampler_2d grid_sampler_3d")
def grid_sample(
    writer: Writer, x: Value, grid: Value, mode: int, padding: int, is_aligned: bool
) -> Value:
    if mode not in (LINEAR, NEAREST):
        raise UnsupportedError("bicubic sampling")
    sizes, keeps_channels_last = x.shape[2:], writer.is_channels_last
    writer.is_channels_last = False

    def along(dim: int) -> Value:
        """The grid lists a position's last dimension first."""
        unit = grid.viewed(grid.shape[:-1], lambda at: [*at, len(sizes) - 1 - dim])
        return in_pixels(writer, unit, sizes[dim], padding, is_aligned)

    positions, taps = list(map(along, range(len(sizes)))), TAPS[: len(sizes)]

    def formula(point: Point) -> str:
        item, channel, *place = point
        exact = [position.at([item, *place]) for position in positions]
        if mode == NEAREST:
            loops, shares, near = [], "", [f"round({p})" for p in exact]
        else:
            loops = [f"{tap} < 2" for tap in taps]
            near = [f"floor({p}) + {tap}" for p, tap in zip(exact, taps, strict=True)]
            shares = "".join(f" * (1 - abs({n} - {p}))" for n, p in zip(near, exact, strict=True))
        inside = [f"{n} >= 0 and {n} < {extent(size)}" for n, size in zip(near, sizes, strict=True)]
        pixel = x.at([item, channel, *(f"i64({n})" for n in near)])
        return over("sum", loops, chosen(inside, pixel + shares, constant(0, x.dtype)))

    writer.is_channels_last = keeps_channels_last
    return writer.define_result(formula)
