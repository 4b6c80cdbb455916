"""Fill the templates of pages. Everything that goes into one is escaped, and an unknown name in one is an error."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bayesnb.core.errors import counted
from bayesnb.core.text import printable, short


def environment() -> Environment:
    found = Environment(loader=PackageLoader("bayesnb"), autoescape=True, undefined=StrictUndefined, lstrip_blocks=True)
    found.filters |= {"short": short, "counted": counted}
    found.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return found


def filled(environment: Environment, template: str, subjects: dict[str, Any]) -> str:
    text = environment.get_template(template).render(subjects)
    return "".join(f"{printable(line)}\n" for line in text.split("\n") if line.strip())
