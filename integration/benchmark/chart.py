"""Draws hyperslab's ratio over the fastest peer as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from benchmark.measure import Result
from benchmark.report import title

WIDTH, LABELS, BARS = 860, 350, 320
TOP, LINE = 44, 19
WON, LOST, INK, FAINT = "#2a78b8", "#c8553d", "#24292f", "#6e7781"


def svg(results: Sequence[Result]) -> str:
    bars = [
        (" · ".join(title(result)).replace("`", ""), result.ratio, rival.contestant.label)
        for result in results
        if result.ratio and (rival := result.fastest_rival) and not result.row.grown_from
    ]
    unit = BARS / max([2.0, *(ratio for _, ratio, _ in bars)])
    bottom = TOP + LINE * len(bars)
    shapes = [
        # A background of its own keeps the chart readable on a dark page.
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="bold">'
        "Speed of hyperslab over the fastest peer on each workload (longer is faster)</text>",
    ]
    for index, (label, ratio, peer) in enumerate(bars):
        y, length = TOP + LINE * index, ratio * unit
        shapes += [
            f'<text x="{LABELS - 8}" y="{y + 12}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.1f}" height="15" '
            f'fill="{WON if ratio >= 1 else LOST}"/>',
            f'<text x="{LABELS + max(length, unit) + 6:.1f}" y="{y + 12}">{ratio:.2f}× '
            f'<tspan fill="{FAINT}">{escape(peer)}</tspan></text>',
        ]
    even = f"{LABELS + unit:.1f}"
    shapes += [
        f'<path d="M{even} {TOP - 4}V{bottom}" stroke="{INK}" stroke-dasharray="3 3"/>',
        f'<text x="{even}" y="{bottom + 14}" text-anchor="middle">1×: as fast</text>',
    ]
    size = f'width="{WIDTH}" height="{bottom + 26}" viewBox="0 0 {WIDTH} {bottom + 26}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    root = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([root, *shapes, "</svg>\n"])
