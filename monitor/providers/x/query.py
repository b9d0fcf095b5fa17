"""Translates a query from the syntax of X's web search to that of the X API.

The API binds OR before AND, so every AND inside an OR is parenthesized. It documents no negated
group, so negations are moved down to the terms.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from monitor.query.syntax import MAX_QUERY_BYTES, AnyOf, Node, Not, Term, parse_tree

_REPOST_TERM = "is:retweet"
_INCLUDE_REPOSTS = "include:nativeretweets"
_FILTERS = {
    "links": "has:links",
    "media": "has:media",
    "images": "has:images",
    "videos": "has:video_link",
    "hashtags": "has:hashtags",
    "mentions": "has:mentions",
    "retweets": _REPOST_TERM,
    "nativeretweets": _REPOST_TERM,
    "replies": "is:reply",
    "quote": "is:quote",
    "verified": "is:verified",
}
_RENAMED_OPERATORS = {
    "min_faves": "min_likes",
    "min_retweets": "min_reposts",
    "quoted_tweet_id": "quotes_of_tweet_id",
}
# The API requires one standalone term in each alternative of a query.
_DEPENDENT_OPERATORS = {"is", "has", "lang"}
_STANDALONE_OPERATORS = {
    "from",
    "to",
    "url",
    "list",
    "conversation_id",
    "retweets_of",
    "quotes_of_tweet_id",
    "in_reply_to_tweet_id",
    "min_likes",
    "min_reposts",
    "min_replies",
    "place",
    "place_country",
    "context",
    "entity",
}
_UNQUOTED_KEYWORD = re.compile(r'[#@$]?\w+|.*".*')


class TranslationError(ValueError):
    """The query has no equivalent in the X API."""


@dataclass(frozen=True)
class _Expression:
    text: str  # without enclosing parentheses
    separator: str = ""  # the operator that joins its operands, or "" for a term
    is_standalone: bool = False


@lru_cache(maxsize=8192)
def translate_query(query: str, *, includes_reposts: bool) -> str:
    """Return `query` in the API's syntax, or raise TranslationError."""
    expression = _translate_node(parse_tree(query), is_negated=False)
    if not expression or not expression.is_standalone:
        raise TranslationError(
            "the X API needs a word or an account in each alternative; "
            "filter:, lang: and negations only narrow one"
        )
    if not includes_reposts:
        expression = _join_operands([expression, _Expression(f"-{_REPOST_TERM}")], " ")
    byte_count = len(expression.text.encode())
    if byte_count > MAX_QUERY_BYTES:
        raise TranslationError(
            f"the query is {byte_count} bytes in the X API, and the limit is {MAX_QUERY_BYTES}; "
            "split it into several watches"
        )
    return expression.text


def _translate_node(node: Node, *, is_negated: bool) -> _Expression | None:
    """Return the translation of `node`, or None if it does not restrict the results."""
    match node:
        case Not(operand):
            return _translate_node(operand, is_negated=not is_negated)
        case Term() if node.text.lower() == _INCLUDE_REPOSTS and not is_negated:
            return None  # the API includes reposts unless they are excluded
        case Term():
            text = _translate_term(node)
            is_standalone = not is_negated and Term(text).operator not in _DEPENDENT_OPERATORS
            return _Expression(f"-{text}" if is_negated else text, is_standalone=is_standalone)
        case AnyOf(branches):
            inner, outer = (" OR ", " ") if is_negated else (" ", " OR ")  # De Morgan's laws
            translated_branches = (
                [_translate_node(part, is_negated=is_negated) for part in branch]
                for branch in branches
            )
            operands = [
                _join_operands(list(filter(None, parts)), inner)
                for parts in translated_branches
                if any(parts)
            ]
            return _join_operands(operands, outer) if operands else None


def _join_operands(operands: list[_Expression], separator: str) -> _Expression:
    if len(operands) == 1:
        return operands[0]
    text = separator.join(
        operand.text if operand.separator in ("", separator) else f"({operand.text})"
        for operand in operands
    )
    combine = any if separator == " " else all
    return _Expression(text, separator, combine(operand.is_standalone for operand in operands))


def _translate_term(term: Term) -> str:
    if not term.operator:
        # The API splits an unquoted keyword at its punctuation.
        return term.text if _UNQUOTED_KEYWORD.fullmatch(term.text) else f'"{term.text}"'
    if term.operator == "filter" and term.value in _FILTERS:
        return _FILTERS[term.value]
    operator = _RENAMED_OPERATORS.get(term.operator, term.operator)
    is_named_list = operator == "list" and not term.value.isdecimal()
    if operator not in _STANDALONE_OPERATORS | _DEPENDENT_OPERATORS or is_named_list:
        raise TranslationError(f"the X API has no equivalent of {term.text[:60]}")
    if operator == "url" and '"' not in term.value:
        return f'url:"{term.value}"'
    return f"{operator}:{term.value}"
