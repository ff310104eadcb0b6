"""Sections as one HTML page that needs no other file, no script and no network."""

import base64
from collections.abc import Sequence

import jinja2

from dcf import __version__
from dcf.experiments import plots
from dcf.experiments.sections import Section

GENERATOR = '<meta name="generator" content="dcf">'  # marks a page that may be replaced
TEMPLATE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="dcf">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{{ title }}</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; overflow-wrap: anywhere; }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .4rem; }
p, footer { color: #566070; max-width: 52rem; }
footer { margin-top: 3rem; font-size: 13px; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1rem .25rem 0; max-width: 44rem; }
th { border-bottom: 2px solid #1c2430; white-space: nowrap; }
tr.first td { border-top: 1px solid #dde2e8; }
td.short { white-space: nowrap; }
img { max-width: 100%; margin-top: .8rem; }
</style>
</head>
<body>
<h1>{{ title }}</h1>
{% for section in sections %}
<section>
<h2>{{ section.title }}</h2>
{% if section.note %}<p>{{ section.note }}</p>{% endif %}
{% if section.rows %}
<div><table>
{% if section.rows[0]|join %}
<tr>{% for cell in section.rows[0] %}<th>{{ cell }}</th>{% endfor %}</tr>
{% endif %}
{% for row in section.rows[1:] %}
<tr{% if row[0] %} class="first"{% endif %}>
{% for cell in row %}
<td{% if cell|length < 25 %} class="short"{% endif %}>{{ cell }}</td>
{% endfor %}
</tr>
{% endfor %}
</table></div>
{% endif %}
{% if section.panels %}
<img alt="{{ section.title }}" src="data:image/svg+xml;base64,{{ figure(section) }}">
{% endif %}
</section>
{% endfor %}
<footer>Made by dcf {{ version }}</footer>
</body>
</html>
"""


def page(title: str, sections: Sequence[Section]) -> str:
    template = jinja2.Template(TEMPLATE, autoescape=True, trim_blocks=True)
    return template.render(title=title, sections=sections, figure=_figure, version=__version__)


def _figure(section: Section) -> str:
    return base64.b64encode(plots.draw(section.panels, section.columns)).decode()
