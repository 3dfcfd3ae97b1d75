"""Building a report as one HTML page, which needs no script and no other file."""

from html import escape

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2330; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; background: white }
h1, h3, code, th { overflow-wrap: anywhere } h2 { margin-top: 1.6em } h3 { margin: 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em .7em; border-bottom: 1px solid #dde1e8 }
.faint { color: #5d6678 } figure { margin: 0 }
"""


def tag(name: str, *inside: str, **attributes: object) -> str:
    """`inside` is HTML already."""
    pairs = (
        f' {key.strip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items()
    )
    return f"<{name}{''.join(pairs)}>{''.join(inside)}" + f"</{name}>" * (name != "img")


def text(name: str, content: str, **attributes: object) -> str:
    return tag(name, escape(content), **attributes)


def document(title: str, style: str, *body: str) -> str:
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += text("title", title) + tag("style", STYLE, style)
    return f"<!doctype html>\n{tag('html', tag('head', head), tag('body', *body), lang='en')}\n"
