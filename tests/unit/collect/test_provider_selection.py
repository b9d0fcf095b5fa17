"""The provider that the config and the available keys select."""

import pytest

from monitor.config.keys import Keys
from monitor.config.loader import build_settings
from monitor.errors import InputError
from tests.support.harness import ACME


@pytest.mark.parametrize(
    ("provider", "variables", "expected_name"),
    [
        ({}, [], "xquik"),
        ({}, ["TWITTERAPI_IO_API_KEY"], "twitterapi"),
        ({}, ["TWITTERAPI_IO_API_KEY", "SOCIALDATA_API_KEY"], "socialdata"),
        ({}, ["SOCIALDATA_API_KEY", "XQUIK_API_KEY_FILE"], "xquik"),
        ({"base_url": "http://localhost"}, ["XQUIK_API_KEY"], "twitterapi"),
        ({"name": "SocialData"}, ["XQUIK_API_KEY"], "socialdata"),
    ],
)
def test_default_provider_follows_the_keys(tmp_path, provider, variables, expected_name):
    keys = Keys(tmp_path, dict.fromkeys(variables, "checker-up"))
    settings = build_settings({"provider": dict(provider), "watch": [dict(ACME)]}, keys)
    assert settings.provider.name == expected_name


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ({"name": "xquick"}, "not a provider; write one of xquik"),
        ({"name": "xquik", "fallback": [{"name": "xquik"}]}, "listed twice"),
        ({"fallback": {"name": "socialdata"}}, r"\[\[provider.fallback\]\]"),
        ({"fallback": [{}]}, "name: it is required"),
    ],
)
def test_invalid_provider_section_is_rejected(tmp_path, provider, message):
    with pytest.raises(InputError, match=message):
        build_settings({"provider": provider, "watch": [dict(ACME)]}, Keys(tmp_path, {}))
