"""Users' JMESPath expressions."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...module_utils._common.codes.migration import JMESPATH_MISSING
from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.redact import redact
from .query_check import Impossible, Schema, check


class Query:
    """Refuses an expression that does not parse, or that `schema` rules out. No expression selects everything."""

    def __init__(self, variable: str, expression: str | None, example: str, schema: Callable[[], Schema]) -> None:
        self._variable, self._example = variable, example
        self._compiled = self._compile(expression, schema()) if expression else None

    @property
    def is_empty(self) -> bool:
        return self._compiled is None

    def selects(self, facts: Mapping[str, Any]) -> bool:
        with self._refusing():
            answer = self._compiled.search(facts) if self._compiled else True
        # What JMESPath itself takes for false; zero is not among it.
        return answer is not False and answer not in (None, "", [], {})

    def _compile(self, expression: str, schema: Schema) -> Any:
        try:
            import jmespath.functions
        except ImportError:
            raise JMESPATH_MISSING.refusal(
                f"{self._variable} needs the Python library jmespath on the controller.",
                f"Run: {shlex.quote(sys.executable)} -m pip install jmespath",
            ) from None
        with self._refusing():
            compiled = jmespath.compile(expression)
            check(compiled.parsed, schema, jmespath.functions.Functions.FUNCTION_TABLE)
        return compiled

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except Impossible as error:
            message = f"{self._variable} cannot work as written: {redact(str(error))}."
            raise SETTING_INVALID.refusal(message, redact(error.remedy)) from None
        except RecursionError:
            raise SETTING_INVALID.refusal(f"{self._variable} is nested too deeply.", "Simplify it.") from None
        except (ValueError, TypeError) as error:
            raise SETTING_INVALID.refusal(
                f"{self._variable} cannot be evaluated: {redact(' '.join(str(error).split()))}",
                f"Give a JMESPath expression, such as `{self._example}`.",
            ) from None
