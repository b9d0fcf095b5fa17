"""The fake providers' query evaluator. It shares no code with the product's parser."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from monitor.simulation.fake_post import FakePost, normalize_for_index

Predicate = Callable[[FakePost], bool]
_FILTER_FIELDS = {
    "replies": "isReply",
    "retweets": "retweeted_tweet",
    "nativeretweets": "retweeted_tweet",
    "retweet": "retweeted_tweet",
    "reply": "isReply",
    "quote": "quoted_tweet",
    "media": "extendedEntities",
}
_API_OPERATORS = {"is": "filter", "has": "filter", "min_likes": "min_faves"}
VALID_LIST_ID_PREFIX = "17"
_TOKEN = re.compile(r'-?\(|\)|(?:"[^"]*"|[^\s()"])+')


@dataclass(frozen=True)
class QueryDialect:
    """Deviations from X's documented query semantics."""

    or_binds_first: bool = False
    max_alternatives: int | None = None  # later alternatives of an OR are ignored
    ignored_alternative_index: int | None = None  # applies to ORs of 5 or more alternatives
    drops_nested_groups: bool = False  # an alternative that is itself an AND never matches
    ignores_nested_conditions: bool = False  # only the first operand of such an AND applies
    ignored_term: str = ""  # never matches within an OR of 5 or more alternatives


STANDARD_DIALECT = QueryDialect()
_LONG_OR_MIN_ALTERNATIVES = 5


def count_terms(query: str) -> int:
    return sum(token not in ("(", "-(", ")", "OR") for token in _TOKEN.findall(query))


@lru_cache(maxsize=4096)
def compile_query(query: str, dialect: QueryDialect = STANDARD_DIALECT) -> Predicate:
    tokens = [token for token in reversed(_TOKEN.findall(query)) if token != "AND"]
    return _parse_group(tokens, dialect).predicate


@dataclass(frozen=True)
class _Node:
    predicate: Predicate
    text: str = ""
    first_operand: Predicate | None = None  # set only for an AND node


def _parse_group(tokens: list[str], dialect: QueryDialect) -> _Node:
    """Consume `tokens`, a stack with the next token last, through the closing parenthesis."""
    groups: list[list[_Node]] = []  # nodes joined by the higher-precedence operator
    follows_or = False
    while tokens and tokens[-1] != ")":
        token = tokens.pop()
        if token == "OR":
            follows_or = True
            continue
        node = _parse_operand(token, tokens, dialect)
        if groups and follows_or == dialect.or_binds_first:
            groups[-1].append(node)
        else:
            groups.append([node])
        follows_or = False
    del tokens[-1:]
    if dialect.or_binds_first:
        return _combine_and([_combine_or(run, dialect) for run in groups])
    return _combine_or([_combine_and(run) for run in groups], dialect)


def _parse_operand(token: str, tokens: list[str], dialect: QueryDialect) -> _Node:
    unnegated = token.removeprefix("-")
    node = (
        _parse_group(tokens, dialect)
        if unnegated == "("
        else _Node(_compile_term(unnegated), unnegated.lower())
    )
    return node if unnegated == token else _Node(lambda post: not node.predicate(post))


def _combine_and(nodes: list[_Node]) -> _Node:
    if len(nodes) == 1:
        return nodes[0]
    predicates = [node.predicate for node in nodes]
    return _Node(
        lambda post: all(predicate(post) for predicate in predicates), first_operand=predicates[0]
    )


def _combine_or(nodes: list[_Node], dialect: QueryDialect) -> _Node:
    if len(nodes) == 1:
        return nodes[0]
    is_long = len(nodes) >= _LONG_OR_MIN_ALTERNATIVES
    predicates = []
    for index, node in enumerate(nodes[: dialect.max_alternatives]):
        is_ignored_term = bool(dialect.ignored_term) and node.text == dialect.ignored_term
        if is_long and (is_ignored_term or index == dialect.ignored_alternative_index):
            continue
        if node.first_operand and dialect.ignores_nested_conditions:
            predicates.append(node.first_operand)
        elif not (node.first_operand and dialect.drops_nested_groups):
            predicates.append(node.predicate)
    return _Node(lambda post: any(predicate(post) for predicate in predicates))


def _compile_term(token: str) -> Predicate:
    operator, _, value = token.lower().partition(":")
    if token.startswith('"') or not value:
        words = normalize_for_index(token)
        return lambda post: words in post.indexed_text
    operator = _API_OPERATORS.get(operator, operator)
    predicates: dict[str, Predicate] = {
        "from": lambda post: post.author.lower() == value,
        "to": lambda post: str(post.extra.get("inReplyToUsername")).lower() == value,
        "lang": lambda post: post.extra.get("lang", "en") == value,
        "min_faves": lambda post: post.likes >= int(value),
        "filter": lambda post: bool(post.extra.get(_FILTER_FIELDS.get(value, ""))),
        "include": lambda post: True,
        # As on X, the id of a list that does not exist returns unrelated posts.
        "list": lambda post: value in post.list_ids or not value.startswith(VALID_LIST_ID_PREFIX),
    }
    return predicates.get(operator, lambda post: False)
