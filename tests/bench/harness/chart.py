"""A suite's ratios as an SVG bar chart, on a logarithmic axis."""

import math
import re
from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

WIDTH = 760
LABEL_WIDTH = 370
RIGHT_MARGIN = 130
TOP = 44
PITCH = 15

STYLE = """<style>
text { font: 11px sans-serif; fill: #24292f }
line { stroke: #d0d7de }
.ahead { fill: #2b7bba }
.behind { fill: #d9730d }
@media (prefers-color-scheme: dark) { text { fill: #d0d7de } line { stroke: #444c56 } }
</style>"""


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def elements(rows: Sequence[dict[str, Any]], height: int) -> Iterator[str]:
    low = math.floor(math.log2(min(rows[-1]["ratio"], 1)))
    high = math.ceil(math.log2(max(rows[0]["ratio"], 2)))

    def place(ratio: float) -> float:
        fraction = (math.log2(ratio) - low) / (high - low)
        return LABEL_WIDTH + fraction * (WIDTH - LABEL_WIDTH - RIGHT_MARGIN)

    yield text(WIDTH / 2, 14, "middle", "kiln's speed over that of the fastest peer")
    for tick in (2.0**power for power in range(low, high + 1)):
        x = round(place(tick))
        yield f'<line x1="{x}" x2="{x}" y1="{TOP - 4}" y2="{height}"/>'
        yield text(x, TOP - 9, "middle", f"{tick:g}x")
    for number, row in enumerate(rows):
        y = TOP + number * PITCH
        left, right = sorted([place(1), place(row["ratio"])])
        kind = "ahead" if row["ratio"] >= 1 else "behind"
        yield text(LABEL_WIDTH - 8, y + 9, "end", row["case"])
        box = f'x="{left:.1f}" y="{y}" width="{right - left:.1f}" height="11"'
        yield f'<rect class="{kind}" {box}/>'
        yield text(right + 4, y + 9, "start", f"{row['ratio']:.2f}x {row['fastest_peer']}")


def chart(rows: Sequence[dict[str, Any]]) -> str:
    """`rows` are as in the JSON report. Those of C kernels that have a peer are drawn."""
    drawn = [row for row in rows if row["ratio"] and row["target"] == "c"]
    drawn.sort(key=lambda row: -row["ratio"])
    height = TOP + len(drawn) * PITCH
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">'
    return "\n".join([opening, STYLE, *elements(drawn, height), "</svg>", ""])


def summary_chart(page: str) -> str:
    """Draws the first table of `page`, whose rows give a comparison and then its mean."""
    table = page[page.index("\n|") :].split("\n\n")[0]
    unlinked = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", table)
    means = re.findall(r"^\| (.*?) \| ([\d.]+)x \|", unlinked, re.MULTILINE)
    return chart(
        [
            {"case": case, "ratio": float(mean), "target": "c", "fastest_peer": ""}
            for case, mean in means
        ]
    )
