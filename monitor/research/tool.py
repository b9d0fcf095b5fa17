"""The tool type that `tweetwatch ask` and `tweetwatch mcp` share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, get_origin

from fastapi import HTTPException
from pydantic import BaseModel, ValidationError

from monitor.errors import TweetwatchError
from monitor.logs import redact_secrets
from monitor.providers.errors import ProviderError
from monitor.store.db.database import DBAPIError, describe_error
from monitor.text import format_one_line

_MAX_ERROR_LENGTH = 500


class ToolResult(NamedTuple):
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments_model: type[BaseModel]
    handler: Callable[[Any], str]

    @property
    def input_schema(self) -> dict[str, Any]:
        return self.arguments_model.model_json_schema()

    def execute_call(self, arguments: dict[str, Any]) -> ToolResult:
        """Return the result of the call. An error result tells the model what to try next."""
        remedy = "Change the call, or answer with what you have."
        try:
            return ToolResult(self.handler(self._parse_arguments(arguments)))
        except ProviderError as error:
            cause, remedy = str(error), "Answer from the stored posts instead."
        except DBAPIError as error:
            cause, remedy = f"database error: {describe_error(error)}", "Try again later."
        except ValidationError as error:
            cause = "; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())
        except HTTPException as error:
            cause = error.detail
        except (ValueError, TweetwatchError) as error:
            cause = "; ".join(map(str, error.args)) or str(error)
        message = format_one_line(redact_secrets(cause), _MAX_ERROR_LENGTH).removesuffix(".")
        return ToolResult(f"{message}. {remedy}", is_error=True)

    def _parse_arguments(self, arguments: dict[str, Any]) -> BaseModel:
        """Validate `arguments`. As in a URL, a repeatable parameter can be a single string."""
        single_values = {
            name: [arguments[name]]
            for name, field in self.arguments_model.model_fields.items()
            if get_origin(field.annotation) is list and isinstance(arguments.get(name), str)
        }
        return self.arguments_model.model_validate(arguments | single_values)
