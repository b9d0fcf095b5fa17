"""Reads secrets from the environment, the config directory's `.env`, or a `NAME_FILE` path."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from dotenv.variables import Atom, Variable, parse_variables

from monitor.config.env_file import read_env_file
from monitor.errors import InputError
from monitor.logs import register_secrets
from monitor.providers.spec import ProviderSpec
from monitor.tabular.files import read_text, resolve_path

MODEL_KEY_VARIABLE = "ANTHROPIC_API_KEY"
ENV_FILE_VARIABLE = "TWEETWATCH_ENV_FILE"
_CLOUD_FLAGS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_MODEL_PREFIXES = ("ANTHROPIC_", "CLAUDE_CODE_USE_", "CLAUDE_CODE_SKIP_")
_CLOUD_PREFIXES = ("AWS_", "GOOGLE_", "GCLOUD_", "CLOUD_ML_", "VERTEX_", "AZURE_")
_ASCII_WITHOUT_SPACES_OR_QUOTES = re.compile(r"[!#-&(-~]*")
_CONVENTIONAL_NAME = re.compile(r"[A-Z_][A-Z0-9_]*")
_VARIABLE_REFERENCE = re.compile(r"\$\{\w+\}|[$%](?P<name>[A-Z_][A-Z0-9_]+)")


def is_flag_enabled(value: str | None) -> bool:
    """Return whether the model SDK reads an environment variable with `value` as true."""
    return (value or "").lower() in ("1", "true", "yes", "on")


class Keys:
    def __init__(self, directory: Path, environment: Mapping[str, str] = os.environ) -> None:
        self.directory = directory
        self._exported = {name: value for name, value in environment.items() if value}
        self._env_file = directory / self._exported.get(ENV_FILE_VARIABLE, ".env")
        # Ignoring a missing file could start the web pages without their password.
        if ENV_FILE_VARIABLE in self._exported and not self._env_file.is_file():
            raise InputError(f"{ENV_FILE_VARIABLE} names {self._env_file}, which is not a file")
        self._entries = read_env_file(self._env_file)
        self._names = self._exported.keys() | self._entries.keys()
        self._names_with_unexpanded_references: set[str] = set()

    def get_secret(self, name: str) -> str:
        """Return the value of `name`, and register it for redaction from logs and errors."""
        value = self.get_value(name)
        register_secrets([value])
        return value

    def has_value(self, name: str) -> bool:
        """Return whether `name` is set, without reading a secret file that may be inaccessible."""
        entries = [self._entries.get(variable) for variable in (name, f"{name}_FILE")]
        is_exported = name in self._exported or f"{name}_FILE" in self._exported
        return is_exported or any(entry and entry.value.strip() for entry in entries)

    def get_value(self, name: str) -> str:
        """Return the value of `name`, or "" if it is unset. The value is not redacted."""
        return self._get_value_or_file(name, expansion_stack=())

    def expand_variables(self, text: str) -> str:
        """Return `text` with each `${NAME}` replaced. Raises InputError if one is unset."""

        def replace_reference(match: re.Match[str]) -> str:
            value = self.get_secret(match[1])
            if value:
                return value
            raise InputError(
                f"{match[1]} is not set; put it in the environment or in {self._env_file}"
                f"{self._format_env_txt_hint()}"
            )

        return re.sub(r"\$\{(\w+)\}", replace_reference, text)

    def list_warnings(self) -> Iterator[str]:
        """Yield a warning for each variable read so far that contains an unexpanded reference."""
        for name in sorted(self._names_with_unexpanded_references):
            if name in self._exported:
                remedy = "only a .env beside the config is expanded, so set the literal value"
            else:
                remedy = "write ${NAME} and set NAME, or put the value in single quotation marks"
            yield f"{name} contains an unexpanded variable reference; {remedy}"

    def get_provider_key(self, spec: ProviderSpec) -> str:
        key = self._get_api_key(spec.key_variable)
        if key:
            return key
        raise InputError(
            f"{spec.key_variable} is not set. Get a key at {spec.dashboard_url}, "
            f"then put {spec.key_variable}=... in {self._env_file} or in the environment"
            f"{self._format_env_txt_hint()}."
        )

    def get_model_environment(self) -> dict[str, str]:
        """Return the environment variables for the model SDK, or {} without credentials."""
        key = self._get_api_key(MODEL_KEY_VARIABLE)
        uses_cloud = any(is_flag_enabled(self._get_expanded_value(name)) for name in _CLOUD_FLAGS)
        if not (key or uses_cloud or self.get_secret("ANTHROPIC_AUTH_TOKEN")):
            return {}
        prefixes = _MODEL_PREFIXES + _CLOUD_PREFIXES if uses_cloud else _MODEL_PREFIXES
        variables = {
            name: self._get_expanded_value(name)
            for name in self._names
            if name.startswith(prefixes)
        }
        register_secrets(
            value for name, value in variables.items() if re.search("KEY|TOKEN|SECRET", name)
        )
        return variables | {MODEL_KEY_VARIABLE: key}

    def _get_api_key(self, name: str) -> str:
        key = self.get_secret(name)
        if not _ASCII_WITHOUT_SPACES_OR_QUOTES.fullmatch(key):
            raise InputError(
                f"{name} contains a space, a quotation mark or a non-ASCII character; "
                "paste it again"
            )
        return key

    def _get_value_or_file(self, name: str, expansion_stack: tuple[str, ...]) -> str:
        """Return the value of `name`, or else the content of the file that `name`_FILE names.

        `expansion_stack` holds the variables that are being expanded, to detect cycles.
        """
        value = self._get_expanded_value(name, expansion_stack)
        path = "" if value else self._get_expanded_value(f"{name}_FILE", expansion_stack)
        if path:
            value = read_text(resolve_path(path, self.directory), limit_mb=1)
        return value.strip()

    def _get_expanded_value(self, name: str, expansion_stack: tuple[str, ...] = ()) -> str:
        """Return the value of `name`. Expansion is lazy, so unused `.env` lines cause no errors."""
        if name in self._exported:
            value = self._exported[name]
        elif name not in self._entries or name in expansion_stack:
            return ""
        elif self._entries[name].is_literal:
            return self._entries[name].value
        else:
            atoms = parse_variables(self._entries[name].value)
            value = "".join(self._resolve_atom(atom, (*expansion_stack, name)) for atom in atoms)
        references = _VARIABLE_REFERENCE.finditer(value)
        if any(not match["name"] or match["name"] in self._names for match in references):
            self._names_with_unexpanded_references.add(name)
        return value

    def _resolve_atom(self, atom: Atom, expansion_stack: tuple[str, ...]) -> str:
        if not isinstance(atom, Variable):
            return atom.resolve({})
        value = self._get_value_or_file(atom.name, expansion_stack)
        register_secrets([value])
        if value or atom.default is not None:
            return value or atom.resolve({})
        if not _CONVENTIONAL_NAME.fullmatch(atom.name):
            return f"${{{atom.name}}}"  # probably part of a password
        referrer = expansion_stack[-1]
        cause = "is a circular reference" if atom.name in expansion_stack else "is not set"
        raise InputError(
            f"{self._entries[referrer].location}: {referrer} uses ${{{atom.name}}}, which {cause}; "
            "if that is meant as text, put the value in single quotation marks"
        )

    def _format_env_txt_hint(self) -> str:
        """Return a hint if `.env.txt` exists: Notepad adds the suffix, and Windows hides it."""
        has_env_txt = (self.directory / ".env.txt").exists()
        return " (rename .env.txt to .env)" if has_env_txt else ""
