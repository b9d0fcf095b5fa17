"""Words that never name a topic.

The baseline discounts frequent words in every language. This list only covers the cases where it
cannot: a small sample, and a greeting before the first day of history is complete.
"""

_FUNCTION_WORDS = """
    a about after again all also am an and any are aren't as at back be because been before being
    but by can can't cannot cant could couldn't did didn't do does doesn't doing don't dont even
    ever every for from get gets getting go going got had has hasn't have haven't having he her here
    him his how i i'd i'll i'm i've if im in into is isn't it its just let like me more most much my
    never no not now of off on once one only or other our out over please pls really rt she should
    so some still such than that the their them then there these they they're this those through to
    too u up ur us very via was wasn't we we're we've were what when where which while who why will
    with won't would wouldn't yes yet you you're you've your amp
"""
_GREETINGS = """
    afternoon evening gm gn good goodnight happy hello hey hi morning night thank thanks today
    tomorrow tonight weekend yesterday monday tuesday wednesday thursday friday saturday sunday
    boa bom bonjour bonsoir buenas buenos buongiorno dia días guten morgen noches noite tardes
"""

STOP_WORDS = frozenset(f"{_FUNCTION_WORDS} {_GREETINGS}".split())
# Scripts without spaces have no word boundaries, so these are removed as substrings.
STOP_PHRASES = (
    "おはようございます",
    "おはよう",
    "おやすみなさい",
    "おやすみ",
    "こんにちは",
    "こんばんは",
    "早上好",
    "早安",
    "晚安",
    "สวัสดี",
    "안녕하세요",
)
