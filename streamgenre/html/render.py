"""The Jinja2 environment. Every value is escaped, so a title or file name stays text."""

import functools

import jinja2
from markupsafe import Markup

from streamgenre import __version__
from streamgenre.html.palette import colour
from streamgenre.util.tables import clock_time, printable


@functools.cache
def environment(*packages: str) -> jinja2.Environment:
    """Load templates from each package's `templates` folder, and then from the shared one."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "streamgenre.html")]
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_without_control_characters,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(colour=colour, duration=clock_time)
    made.globals["version"] = __version__
    return made


def fragment(template: str, **values: object) -> Markup:
    """Render a shared template as a piece of a larger page."""
    return Markup(environment().get_template(template).render(values))


def _without_control_characters(value: object) -> object:
    return printable(value) if type(value) is str else value
