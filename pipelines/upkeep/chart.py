"""Draws tokens by day and model as a small SVG chart."""

from base64 import b64encode
from html import escape

import pandas as pd

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 500, 240, 72, 16, 28
_LEGEND_WIDTH = 200
_COLOURS = ("#4477aa", "#ee6677", "#228833", "#ccbb44", "#66ccee", "#aa3377", "#999999")


def tokens_chart(cost: pd.DataFrame) -> str:
    """Stacked bars, one for each day from the first to the last, idle days included."""
    tokens = (
        cost.assign(tokens=cost["prompt_tokens"] + cost["completion_tokens"])
        .pivot_table(index="day", columns="model", values="tokens", aggfunc="sum", fill_value=0)
        .pipe(lambda t: t.reindex(pd.date_range(t.index[0], t.index[-1]).astype(str), fill_value=0))
    )
    peak, floor = max(int(tokens.sum(axis=1).max()), 1), _HEIGHT - _BOTTOM
    step = (_WIDTH - _LEFT) / max(len(tokens), 7)
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for share in (0, 0.5, 1):
        y = floor - share * (floor - _TOP)
        parts.append(f'<path d="M{_LEFT} {y}H{_WIDTH}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 8, y + 4, f"{round(share * peak):,}", "end"))
    for column, (day, row) in enumerate(tokens.iterrows()):
        x, y = _LEFT + column * step, float(floor)
        for index, count in enumerate(row):
            height = count / peak * (floor - _TOP)
            y -= height
            parts.append(_box(x + step * 0.1, y, step * 0.8, height, index))
        if column % (len(tokens) // 10 + 1) == 0:
            parts.append(_text(x + step / 2, floor + 18, str(day)[5:], "middle"))
    for index, model in enumerate(tokens.columns):
        parts.append(_box(_WIDTH + 16, _TOP + index * 20, 12, 12, index))
        parts.append(_text(_WIDTH + 34, _TOP + index * 20 + 11, str(model)[-26:], "start"))
    size = f'width="{_WIDTH + _LEGEND_WIDTH}" height="{_HEIGHT}"'
    font = 'font-family="sans-serif" font-size="12" fill="#333"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(parts)}</svg>'


def as_markdown(svg: str, title: str) -> str:
    return f"![{title}](data:image/svg+xml;base64,{b64encode(svg.encode()).decode()})"


def _box(x: float, y: float, width: float, height: float, index: int) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{_COLOURS[index % len(_COLOURS)]}"/>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'
