"""Warnings about valid queries that X interprets differently than the user probably intends."""

import re
import unicodedata
from collections.abc import Iterator

from monitor.query.syntax import EMOTICON, AnyOf, Node, Not, Query, Term, format_node, iter_terms
from monitor.suggestions import format_suggestion

SENTENCE_WARNING = (
    "the query reads as a sentence, and X finds only posts that contain every word of it; "
    "give it to `tweetwatch init --describe`, or put an exact phrase in quotation marks"
)
_COUNT_OPERATORS = {"min_faves", "min_retweets", "min_replies"}
_OPERATORS = _COUNT_OPERATORS | {
    *("from", "to", "list", "lang", "url", "filter", "include", "exclude", "source"),
    *("near", "within", "geocode", "place", "card_name", "card_domain", "card_url"),
    *("conversation_id", "quoted_tweet_id", "quoted_user_id"),
}
_FILTERS = {
    *("replies", "self_threads", "quote", "retweets", "nativeretweets", "has_engagement"),
    *("media", "images", "twimg", "videos", "native_video", "consumer_video", "pro_video"),
    *("periscope", "vine", "spaces", "links", "mentions", "hashtags", "news", "safe"),
    *("verified", "blue_verified"),
}
_LOGIN_REQUIRED_TERMS = {"filter:follows", "filter:social", "filter:trusted", "near:me"}
_API_V2_OPERATORS = {
    *("is", "has", "place_country", "point_radius", "bounding_box", "context", "entity"),
    *("retweets_of", "bio", "bio_name", "bio_location", "sample"),
}
_FILTER_FOR_API_V2 = {
    "is:retweet": "nativeretweets",
    "is:reply": "replies",
    "is:quote": "quote",
    "is:verified": "verified",
    "has:media": "media",
    "has:images": "images",
    "has:videos": "videos",
    "has:video_link": "videos",
    "has:links": "links",
    "has:mentions": "mentions",
    "has:hashtags": "hashtags",
}
_OPERATOR_ALIASES = {
    "site": "url",
    "domain": "url",
    "author": "from",
    "user": "from",
    "language": "lang",
    "min_likes": "min_faves",
    "min_reposts": "min_retweets",
}
# Matched in order against a whole term with its quoted phrases emptied. "" means no warning.
_WARNINGS_BY_PATTERN = {
    r"or|Or|oR": "X reads {term} as a word to find; write OR, or put the word in quotation marks",
    r"and|And|&&": "X reads {term} as a word to find; leave it out, or put it in quotation marks",
    r"NOT|!\w.*": "X does not read {term} as 'without'; write -word",
    r"not|Not": 'X reads {term} as a word to find; write -word, or a phrase such as "not working"',
    f"-?{EMOTICON}": "",  # the ; of an emoticon is not a separator
    r"NEAR(/\d+)?": "X has no {term}; put a phrase in quotation marks",
    r"-|[–—−].*": "{term} leaves nothing out; write a plain - with no space after it, as in -word",
    r"(https?://)?(www\.)?(x|twitter)\.com/search.*": "{term} is a page; write its query instead",
    r"(https?://)?(www\.)?(x|twitter)\.com/\w+/?(\?.*)?": (
        "{term} finds links to that profile; for its posts, write from:HANDLE"
    ),
    r"https?://.*": "",
    r".*([,;|、，](?!\d)|(?<!\d)[,;|、，]).*": (
        "X does not read the separator in {term} as OR, so a post needs the words on both sides; "
        'write OR between alternatives, as in "solar power" OR "wind power"'
    ),
    r".*\w\*.*|\*\w.*": "X has no wildcard as in {term}; write each form, with OR between them",
    r"#\w+[-.&'+]\w.*": "a hashtag ends at punctuation, so {term} is not one; leave that out",
}
_SEARCH_SYNTAX = re.compile(r"(?:^|\s)(?:OR(?!\S)|-\S|[a-z_]+:\S)")
_FUNCTION_WORDS = {
    *("a", "an", "the", "in", "on", "of", "for", "to", "about", "with", "from", "is", "are"),
    *("who", "that", "when", "whenever", "i", "me", "my", "we", "our", "us", "people", "anyone"),
}
_MIN_SENTENCE_WORDS = 4  # "bank of america" is a name
_MAX_KEYWORD_COUNT = 7  # more words than this are a sentence in any language
_PHRASE = re.compile(r'"[^"]*"')
_SINGLE_QUOTED_PHRASE = re.compile(r"(?<![^\s(-])['`](\S[^'`]*\s[^'`]*\S)['`](?![^\s),])")


def count_plain_words(text: str) -> int:
    """Count the unquoted alphabetic words of `text`. Return 0 if it uses a search operator."""
    unquoted = _PHRASE.sub("", text)
    if _SEARCH_SYNTAX.search(unquoted):
        return 0
    return sum(word.rstrip(".,?!").isalpha() for word in unquoted.split())


def is_sentence(text: str) -> bool:
    """Return whether `text` reads as a description of posts, not as words to find in them."""
    word_count = count_plain_words(text)
    has_function_word = not _FUNCTION_WORDS.isdisjoint(_PHRASE.sub("", text).lower().split())
    return word_count > _MAX_KEYWORD_COUNT or (
        word_count >= _MIN_SENTENCE_WORDS and has_function_word
    )


def find_query_warnings(query: Query) -> Iterator[str]:
    warnings = [SENTENCE_WARNING] if is_sentence(query.text) else []
    warnings += (_check_term(term) for term in iter_terms(query.tree))
    for match in _SINGLE_QUOTED_PHRASE.finditer(_PHRASE.sub('""', query.text)):
        warnings.append(f'X takes a phrase only in double quotation marks; write "{match[1]}"')
    warnings += _check_groups(query.tree)
    if all(isinstance(part, Not) for branch in query.tree.branches for part in branch):
        warnings.append("it only leaves posts out; add something to look for")
    return (warning for warning in dict.fromkeys(warnings) if warning)


def _check_term(term: Term) -> str:
    """Return a warning about `term`, or "" if there is none."""
    unquoted = _PHRASE.sub('""', term.text)
    quoted_term = f"`{term.text}`"
    normalized = unicodedata.normalize("NFKC", unquoted)
    if normalized != unquoted and re.search(r"^OR$|[()]|^[a-z_]+:", normalized):
        return f"full-width characters in {quoted_term} are not syntax; write `{normalized}`"
    if unquoted.endswith(":") and unquoted[:-1].lower() in _OPERATORS:
        return f"X reads {quoted_term} as a word; write its value straight after the colon"
    if term.operator:
        return _check_operator(term)
    for pattern, warning in _WARNINGS_BY_PATTERN.items():
        if re.fullmatch(pattern, unquoted):
            return warning.format(term=quoted_term)
    return ""


def _check_operator(term: Term) -> str:
    operator = term.operator
    quoted_term = f"`{term.text}`"
    if operator in _API_V2_OPERATORS:
        equivalent_filter = _FILTER_FOR_API_V2.get(term.text.lower())
        remedy = f"write filter:{equivalent_filter}" if equivalent_filter else "leave it out"
        return f"{quoted_term} belongs to X's API v2, and this search may not know it; {remedy}"
    if operator not in _OPERATORS:
        intended_operator = _OPERATOR_ALIASES.get(operator, operator)
        remedy = (
            format_suggestion(intended_operator, _OPERATORS)
            or "; if it is text, put it in quotation marks"
        )
        return f"X has no operator {operator}:, so it reads {quoted_term} as words to find{remedy}"
    if term.text.lower() in _LOGIN_REQUIRED_TERMS:
        return f"{quoted_term} needs a login to X, which the search lacks; name accounts or a list"
    return _check_operator_value(operator, term.value.strip('"'), quoted_term)


def _check_operator_value(operator: str, value: str, quoted_term: str) -> str:
    if operator == "url" and "-" in value.split("://")[-1].partition("/")[0]:
        return f"in url: X takes _ for the - of a domain; write url:{value.replace('-', '_')}"
    if operator == "filter" and value not in _FILTERS:
        return f"{quoted_term} is not a known filter{format_suggestion(value, _FILTERS)}"
    if operator == "lang" and not re.fullmatch(r"[a-z]{2,3}|zh-(cn|tw)", value):
        return (
            f"{quoted_term} is not a language's code; write one such as lang:en, or several with OR"
        )
    if operator in ("from", "to") and not re.fullmatch(r"\w{1,15}", value, re.ASCII):
        return f"{quoted_term} is not one handle; write ({operator}:ada OR {operator}:bo)"
    if operator in _COUNT_OPERATORS and not value.isdecimal():
        return f"{quoted_term} needs a whole number in plain digits, as in {operator}:1000"
    return ""


def _check_groups(node: Node) -> Iterator[str]:
    if isinstance(node, Not):
        yield from _check_groups(node.operand)
    if not isinstance(node, AnyOf):
        return
    parts = [part for branch in node.branches for part in branch]
    restrictions = [part for part in parts if _is_restriction(part)]
    has_alternatives = len(node.branches) > 1
    if has_alternatives and len(parts) > len(node.branches):
        yield (
            f"OR is mixed with other terms in `{format_node(node)}`, which X's searches read in "
            "different ways; add parentheses to say which goes with which, as in (a OR b) lang:en"
        )
    elif has_alternatives and 0 < len(restrictions) < len(parts):
        yield (
            f"`{format_node(restrictions[0])}` is an alternative of its own, "
            "which nearly any post can meet; take it out of the OR"
        )
    for part in parts:
        yield from _check_groups(part)


def _is_restriction(node: Node) -> bool:
    """Return whether `node` is a negation or `lang:`, which alone matches almost any post."""
    return isinstance(node, Not) or (isinstance(node, Term) and node.operator == "lang")
