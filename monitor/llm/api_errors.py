"""Maps error responses of the model API to messages that name the remedy."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple

from monitor.config.keys import is_flag_enabled


class Diagnosis(NamedTuple):
    message: str
    needs_user: bool = True


class _Service(NamedTuple):
    name: str
    credentials: str


_ANTHROPIC = _Service(name="Anthropic", credentials="ANTHROPIC_API_KEY")
_CLOUD_SERVICES = {
    "CLAUDE_CODE_USE_BEDROCK": _Service(name="Amazon Bedrock", credentials="the AWS credentials"),
    "CLAUDE_CODE_USE_VERTEX": _Service(
        name="Google Vertex AI", credentials="the Google credentials"
    ),
    "CLAUDE_CODE_USE_FOUNDRY": _Service(
        name="Microsoft Foundry", credentials="the Azure credentials"
    ),
}


def diagnose_api_error(status: int, text: str, credentials: Mapping[str, str]) -> Diagnosis | None:
    """Return the diagnosis of HTTP `status` and error `text`, or None for a transient error."""
    service = _get_service(credentials)
    name = service.name
    if "credit balance" in text.lower():
        return Diagnosis("the Anthropic account is out of credit. Top it up at platform.claude.com")
    if status == HTTPStatus.BAD_REQUEST and "usage limit" in text.lower():
        return Diagnosis(f"the {name} account has reached a usage limit. Raise it, or wait: {text}")
    return {
        401: Diagnosis(f"{name} rejects the key. Check {service.credentials}"),
        402: Diagnosis(f"{name} reports a billing problem. Check the account's payment details"),
        403: Diagnosis(f"{name} refuses access. Check the permissions of {service.credentials}"),
        404: Diagnosis(f"{name} does not know the model. Check its id in the config"),
        429: Diagnosis(f"{name} is limiting the request rate. Try again later", needs_user=False),
    }.get(status)


def _get_service(credentials: Mapping[str, str]) -> _Service:
    for variable, service in _CLOUD_SERVICES.items():
        if is_flag_enabled(credentials.get(variable)):
            return service
    return _ANTHROPIC
