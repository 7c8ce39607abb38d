"""A label selector as kubectl takes it."""

from __future__ import annotations

import re
from typing import Any

from .readers import Misspelt

_KEY, _VALUE = r"[A-Za-z0-9][\w./-]*", r"[\w.-]*"
_TERM = re.compile(
    rf"\s*(?:(?P<no>!)\s*)?(?P<key>{_KEY})"
    rf"(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]+)\))?\s*",
    re.ASCII,
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}


def label_selector(value: Any) -> dict[str, Any]:
    """In the form that a Deployment has it."""
    terms = [_TERM.fullmatch(term) for term in re.split(r",(?![^()]*\))", value)] if isinstance(value, str) else [None]
    expressions = []
    for term in terms:
        if term is None or (term["no"] and (term["sign"] or term["word"])):
            raise Misspelt("a label selector, such as work=training or 'team in (a,b),!preemptible'")
        if operator := _OPERATORS.get(term["sign"] or term["word"]):
            values = [each.strip() for each in (term["values"] or term["value"]).split(",")]
            expressions.append({"key": term["key"], "operator": operator, "values": values})
        else:
            expressions.append({"key": term["key"], "operator": "DoesNotExist" if term["no"] else "Exists"})
    return {"matchExpressions": expressions}
