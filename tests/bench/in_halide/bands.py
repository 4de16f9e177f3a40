"""The loop nest that the pipelines share: bands of a few rows, each walked from left to right."""

from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl

from in_halide.peer import FLOAT_LANES

c, j, i = hl.Var("c"), hl.Var("j"), hl.Var("i")
row, lane = hl.Var("row"), hl.Var("lane")


@dataclass(frozen=True)
class Bands:
    rows: int  # unrolled inside each step along the band, so that they share loads
    vectors: int = 1  # a step takes as many pixels as this many vectors hold floats

    @property
    def lanes(self) -> int:
        return self.vectors * FLOAT_LANES

    def walk(self, stage: hl.Func, *channels: hl.Var) -> None:
        """Afterwards `i` counts bands, and `j` counts steps."""
        stage.tile(j, i, lane, row, self.lanes, self.rows)
        stage.reorder(lane, *channels, row, j, i).vectorize(lane).unroll(row)
        for channel in channels:
            stage.bound(channel, 0, 3).unroll(channel)

    def each_step(self, y: hl.Func, stage: hl.Func) -> None:
        """Computes what a step of `y` reads of the stage, in registers."""
        stage.compute_at(y, j).vectorize(j).unroll(i)

    def each_band(self, y: hl.Func, *stages: hl.Func) -> None:
        """Computes what a band of `y` reads of the stages, just before it."""
        for stage in stages:
            stage.compute_at(y, i).hoist_storage_root()
        self._walk_together(stages)

    def slide(self, y: hl.Func, window: int, *stages: hl.Func) -> None:
        """Computes each row of the stages once, into a ring that holds a band's windows."""
        ring = 1 << (self.rows + window - 2).bit_length()
        for stage in stages:
            stage.store_root().compute_at(y, i).fold_storage(i, ring)
        self._walk_together(stages)

    def _walk_together(self, stages: Sequence[hl.Func]) -> None:
        for stage in stages:
            self.walk(stage.align_storage(j, self.lanes))
        for stage in stages[1:]:
            stage.compute_with(stages[0], j)
