"""Text for viser's panels, which read MDX: Markdown with JSX in it."""

import json

from splatbase.viewer.shows import Colour, Key


def _text(text: str) -> str:
    """As an expression, so that nothing in it is markup."""
    return "{" + json.dumps(text.encode(errors="replace").decode()).replace("!", "\\u0021") + "}"


def element(tag: str, content: str, **style: object) -> str:
    return f"<{tag} style={{{json.dumps(style)}}}>{content}</{tag}>"


def line(text: str, **style: object) -> str:
    return element("div", _text(text), **{"fontSize": 13, "lineHeight": 1.45} | style)


def swatch(colour: Colour, text: str) -> str:
    dot = element("span", "■ ", color=f"rgb{colour}")
    return element("span", dot + _text(text), fontSize=13, marginRight=12, whiteSpace="nowrap", display="inline-block")


def colour_bar(key: Key) -> str:
    ends = element("div", line(key.low) + line(key.high), display="flex", justifyContent="space-between")
    return element("div", "", height=12, marginTop=6, borderRadius=3, background=key.gradient) + ends


def block(*parts: str) -> str:
    return element("div", "".join(parts), color="#e9ecef", paddingBottom=6)


def lasting_style(css: str) -> str:
    """Adds rules to the page itself, so that they outlast the panel."""
    return "{document.head.insertAdjacentHTML('beforeend', " + json.dumps(f"<style>{css}</style>") + ")}"
