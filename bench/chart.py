"""Draws the opens of docs/performance.md: python bench/chart.py > docs/performance.svg"""

import re
from pathlib import Path

VENDORS = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "litert": "LiteRT"}
WIDTH, LABEL_WIDTH, LONGEST_BAR, LINE = 760, 170, 440, 30
VENDOR_COLOUR, OWN_COLOUR = "#9aa3ad", "#1f6fb5"


def read_opens(page: str, backend: str) -> list[tuple[str, float, float]]:
    """Each model, with the vendor's time and rabbet's."""
    table = page.split(f"### Open, {backend}, threads: 1\n\n")[1].split("\n\n")[0]
    rows = re.findall(r"^\| ([^|]+) \| ([\d.]+) \| ([\d.]+) \|", table, re.M)
    return [(name, float(vendor), float(own)) for name, vendor, own in rows]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{words}</text>'


def bar(y: float, milliseconds: float, scale: float, colour: str, name: str) -> str:
    length = milliseconds * scale
    shape = f'<rect x="{LABEL_WIDTH}" y="{y:.0f}" width="{length:.1f}" height="11" fill="{colour}"/>'
    return shape + text(LABEL_WIDTH + length + 5, y + 10, f"{milliseconds:.0f} ms, {name}", ' font-size="11"')


def main() -> None:
    page = (Path(__file__).parents[1] / "docs/performance.md").read_text()
    groups = {name: read_opens(page, backend) for backend, name in VENDORS.items()}
    scale = LONGEST_BAR / max(vendor for rows in groups.values() for _, vendor, _ in rows)
    parts = [text(10, 22, "Opening a model again, on one thread (shorter is better)", ' font-size="16"')]
    y = LINE + 10
    for name, rows in groups.items():
        parts.append(text(10, y + 18, name, ' font-weight="bold"'))
        for model, vendor, own in rows:
            y += LINE
            parts.append(text(20, y + 16, model))
            parts += [bar(y, vendor, scale, VENDOR_COLOUR, "vendor"), bar(y + 12, own, scale, OWN_COLOUR, "rabbet")]
        y += LINE
    font = 'font-family="sans-serif" font-size="13"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 10}" {font}>')
    print('<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
