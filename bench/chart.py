"""Draws the chart of docs/performance.md from its tables: python bench/chart.py > docs/performance.svg"""

import math
from pathlib import Path

# Each panel has its title, the heading of its table, the column of ratios, and how many of the first rows it takes.
PANELS = [
    ("Language models in int4, against onnxruntime-genai", "Language models", "genai / rabbet", 6),
    ("The same, against llama.cpp", "Language models", "llama.cpp / rabbet", 6),
    ("A run on two threads, against ONNX Runtime", "Running", "two threads", 12),
    ("A second open, against ONNX Runtime", "Opening", "vendor / warm", 12),
]
WIDTH, LABEL_WIDTH, LINE = 760, 270, 17
# The scale is logarithmic, so that a ratio of 1.2 and one of 40 both show.
PIXELS_A_DOUBLING = 80
COLOUR = "#1f6fb5"


def read_ratios(page: str, heading: str, column: str) -> list[tuple[str, float]]:
    """The first table under that heading, as each row's name and its median in that column."""
    section = page.split(f"## {heading}\n")[1]
    table = section[section.index("\n|") :].strip().split("\n\n")[0]
    names, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return [(row[0], float(cell.split()[0])) for row in rows if (cell := row[names.index(column)])]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{words}</text>'


def bar(y: float, ratio: float) -> str:
    length = math.log2(ratio) * PIXELS_A_DOUBLING
    left = LABEL_WIDTH + min(length, 0)
    shape = f'<rect x="{left:.1f}" y="{y - 10:.0f}" width="{abs(length):.1f}" height="11" fill="{COLOUR}"/>'
    return shape + text(LABEL_WIDTH + max(length, 0) + 5, y, f"{ratio:g}x")


def main() -> None:
    page = (Path(__file__).parents[1] / "docs/performance.md").read_text()
    parts = [text(10, 22, "The peer's time over rabbet's, on AMD Zen 4 (logarithmic)", ' font-size="16"')]
    y = 2 * LINE
    for title, heading, column, count in PANELS:
        y += LINE + 10
        parts.append(text(10, y, title, ' font-weight="bold"'))
        for name, ratio in read_ratios(page, heading, column)[:count]:
            y += LINE
            parts += [text(20, y, name), bar(y, ratio)]
    font = 'font-family="sans-serif" font-size="12"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 10}" {font}>')
    print('<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
