"""The authentication in the OpenAPI description.

A middleware checks the password, so FastAPI cannot derive the scheme from the routes.
"""

from typing import Any

from fastapi import FastAPI

from monitor.web.access_control import PASSWORD_VARIABLE

_SCHEME = {
    "type": "http",
    "scheme": "basic",
    "description": f"Any user name, and the password that is set as {PASSWORD_VARIABLE}.",
}
_ERROR_RESPONSES = {
    status: {"description": description, "content": {"text/plain": {"schema": {"type": "string"}}}}
    for status, description in [
        ("401", "The password is missing or wrong."),
        ("429", "There were too many wrong passwords. See the Retry-After header."),
    ]
}


def declare_authentication(app: FastAPI, *, is_required: bool) -> None:
    """Add HTTP Basic to the description of `app`, as optional unless `is_required`."""
    get_description = app.openapi

    def get_description_with_authentication() -> dict[str, Any]:
        description = get_description()
        description["components"]["securitySchemes"] = {"basic": _SCHEME}
        description["security"] = [{"basic": []}] if is_required else [{"basic": []}, {}]
        for methods in description["paths"].values():
            methods["get"]["responses"] |= _ERROR_RESPONSES
        return description

    app.openapi = get_description_with_authentication  # type: ignore[method-assign]
