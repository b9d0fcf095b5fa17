"""Sandboxes the SDK's subprocess.

The subprocess has no built-in tools, no user settings and no secrets except the model credentials.
Its files are deleted when it ends.
"""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

lazy from claude_agent_sdk import ClaudeAgentOptions  # the import takes a second and 50 MB

from monitor import proxies
from monitor.config.keys import is_flag_enabled
from monitor.llm.model_run import ModelError
from monitor.llm.prices import MAX_OUTPUT_TOKENS

_INHERITED_VARIABLES = {
    "PATH",
    "LANG",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "ALL_PROXY",
}
# The subprocess has a temporary home directory, so it needs the paths of credential files.
_CLOUD_FILES = {
    "CLAUDE_CODE_USE_BEDROCK": {
        "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
        "AWS_CONFIG_FILE": ".aws/config",
    },
    "CLAUDE_CODE_USE_VERTEX": {
        "GOOGLE_APPLICATION_CREDENTIALS": ".config/gcloud/application_default_credentials.json"
    },
}
_CLOUD_DOMAINS = {
    "CLAUDE_CODE_USE_BEDROCK": "amazonaws.com",
    "CLAUDE_CODE_USE_VERTEX": "googleapis.com",
    "CLAUDE_CODE_USE_FOUNDRY": "azure.com",
}


@contextmanager
def open_sandbox(
    credentials: Mapping[str, str],
    model: str,
    system_prompt: str,
    timeout: float,
    *,
    is_one_shot: bool,
) -> Iterator[ClaudeAgentOptions]:
    """Yield SDK options that confine the subprocess to a temporary home directory."""
    _reject_socks_proxy(credentials)
    with tempfile.TemporaryDirectory(prefix="tweetwatch-", ignore_cleanup_errors=True) as home:
        environment = _build_environment(credentials, home, timeout)
        flags: dict[str, str | None] = {"no-session-persistence": None}
        if is_one_shot:
            # Cache writes cost extra, and a one-shot prompt is never read from the cache.
            environment["DISABLE_PROMPT_CACHING"] = "1"
            # This flag halves the token overhead of a request, but disables hooks.
            flags["bare"] = None
        yield ClaudeAgentOptions(
            model=model,
            system_prompt=system_prompt,
            effort="low",
            tools=[],
            setting_sources=[],
            strict_mcp_config=True,
            verbatim_prompts=True,  # otherwise "@/etc/passwd" in a post uploads that file
            include_partial_messages=True,
            cwd=home,
            cli_path=None if is_one_shot else _write_detached_launcher(home),
            env=environment,
            extra_args=flags,
            stderr=lambda line: None,
        )


def _reject_socks_proxy(credentials: Mapping[str, str]) -> None:
    """Raise ModelError for a SOCKS proxy, which the subprocess would silently bypass."""
    url = credentials.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
    for variable, domain in _CLOUD_DOMAINS.items():
        if is_flag_enabled(credentials.get(variable)):
            url = f"https://{domain}"
    if proxies.uses_socks_proxy(url):
        address = urlsplit(url)
        raise ModelError(
            "the Claude Agent SDK cannot use a SOCKS proxy. "
            f"Set {address.scheme.upper()}_PROXY to an HTTP proxy, "
            f"or add {address.hostname} to NO_PROXY to reach the model directly.",
            needs_user=True,
        )


def _write_detached_launcher(home: str) -> Path | None:
    """Write a script that starts the subprocess in a new session, so Ctrl-C does not kill it.

    Returns the path of the script, or None if it cannot be executed.
    """
    program = files("claude_agent_sdk") / "_bundled" / "claude"
    detach = "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])"
    launcher = Path(home) / "launcher"
    command = shlex.join([sys.executable, "-Sc", detach, str(program)])
    launcher.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    launcher.chmod(0o700)
    return launcher if program.is_file() and os.access(launcher, os.X_OK) else None


def _build_environment(credentials: Mapping[str, str], home: str, timeout: float) -> dict[str, str]:
    """Return the environment of the subprocess.

    The SDK merges the result into `os.environ`, so other variables are set to the empty string.
    """
    cleared = {name: "" for name in os.environ if name.upper() not in _INHERITED_VARIABLES}
    milliseconds = str(int(timeout * 1000))
    return {
        **cleared,
        **_find_cloud_files(credentials),
        **credentials,
        "HOME": home,
        "CLAUDE_CONFIG_DIR": home,
        "TMPDIR": home,
        "CLAUDE_CODE_TMPDIR": home,
        "API_TIMEOUT_MS": milliseconds,
        "CLAUDE_BYTE_STREAM_IDLE_TIMEOUT_MS": milliseconds,
        "ENABLE_TOOL_SEARCH": "false",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",  # callers retry, with a new reservation each time
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(MAX_OUTPUT_TOKENS),
    }


def _find_cloud_files(credentials: Mapping[str, str]) -> dict[str, str]:
    paths = {
        name: Path.home() / file
        for variable, files_by_variable in _CLOUD_FILES.items()
        if is_flag_enabled(credentials.get(variable))
        for name, file in files_by_variable.items()
    }
    return {name: str(path) for name, path in paths.items() if os.access(path, os.R_OK)}
