"""HTML templates in which users' text stays text."""

import jinja2

from goso_bench.text_output import printable


def html_environment(package: str) -> jinja2.Environment:
    """For the `templates` folder of `package`."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str and not value.isprintable() else value,
    )
