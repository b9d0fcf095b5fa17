"""The part of a watch that the model may draft. It has no field for destinations or budgets."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ConfigDict, Field

from monitor.config.raw_table import RawTable
from monitor.post import Sentiment
from monitor.query.query_warnings import find_query_warnings
from monitor.query.syntax import normalize_punctuation, parse_query
from monitor.text import format_one_line


class _DraftModel(BaseModel):
    model_config = ConfigDict(extra="forbid")


class LabelDraft(_DraftModel):
    name: str
    description: str


class AlertDraft(_DraftModel):
    name: str
    label: list[str] = Field([], max_length=5)
    sentiment: list[Sentiment] = Field([], max_length=3)
    when: str = "each"


class WatchDraft(_DraftModel):
    name: str
    query: str
    about: str = ""
    labels: list[LabelDraft] = Field([], max_length=5)
    alerts: list[AlertDraft] = Field([], max_length=5)

    def to_table(self) -> RawTable:
        """Return the draft as a `[[watch]]` table, without the keys that are empty."""
        alerts = [_omit_empty(alert.model_dump()) for alert in self.alerts]
        labels = {label.name: label.description for label in self.labels}
        optional = _omit_empty({"about": self.about, "labels": labels, "alert": alerts})
        return {"name": self.name, "query": self.query} | optional

    def find_errors(self) -> Iterator[str]:
        """Yield what config validation accepts, but `check` warns about or a terminal hides."""
        texts = [self.query, self.about, *(label.description for label in self.labels)]
        texts += [self.name, *(label.name for label in self.labels)]
        texts += (text for alert in self.alerts for text in (alert.name, alert.when, *alert.label))
        if not all(text.isprintable() for text in texts):
            yield "a value contains a line break or an unprintable character"
        try:
            yield from find_query_warnings(parse_query(self.query))
        except ValueError as error:
            yield from (f"query: {message}" for message in error.args)


def build_query(names: Sequence[str], handles: Sequence[str], excluded: Sequence[str]) -> str:
    """Return a query for posts that mention any of `names` or `handles`, and none of `excluded`."""
    alternatives = [*map(_quote_phrase, names), *(f"@{handle}" for handle in handles)]
    query = " OR ".join(alternatives)
    if excluded and len(alternatives) > 1:
        query = f"({query})"
    return " ".join([query, *(f"-{_quote_phrase(phrase)}" for phrase in excluded)])


def _quote_phrase(phrase: str) -> str:
    """Quote `phrase` unless it is one word that cannot be read as an operator."""
    text = format_one_line(normalize_punctuation(phrase).replace('"', " "), len(phrase))
    is_plain_word = text.lstrip("#").isalnum() and text.lower() not in ("or", "and", "not")
    return text if is_plain_word else f'"{text}"'


def _omit_empty(table: RawTable) -> RawTable:
    return {key: value for key, value in table.items() if value}
