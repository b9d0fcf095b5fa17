"""Word and phrase matching."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.collect.mutes import is_muted
from monitor.config.settings import Mute
from monitor.post import Post, Preview, QuotedPost
from monitor.query.word_matching import WordMatcher

# An entry, the texts that match it, and the texts that do not.
CASES = [
    ("$NOW", ["Buy $now!", "($NOW)"], ["down right now", "$NOWX", "#now"]),
    ("now", ["down right NOW.", "#now", "ｎｏｗ"], ["$NOW", "@now", "known"]),
    ("#ad", ["great #AD", "#new#ad"], ["an ad", "#adventure"]),
    ("@support", ["hi @Support,"], ["support", "@support_uk", "help@support.example"]),
    ("C++", ["I like c++.", "C++20"], ["plan C", "C#", "abc++"]),
    ("C", ["plan C.", "a+c+b"], ["C++", "C#", "C++20"]),
    (".NET", ["on .NET 9"], ["the net", "example.net"]),
    ("acme", ["Acme’s", "ada@acme.example", "新しいAcmeです", "Acme를", "❤️acme"], ["acmes"]),
    ("won", ["we won"], ["it won’t load"]),
    ("sign up", ["Sign-up", "sign\nup", "#sign #up"], ["signup", "sign $UP", "sign me up"]),
    ("sign-up", ["sign up"], ["design up"]),
    ("café", ["cafe\u0301"], ["cafe"]),
    ("कम", ["यह कम है"], ["काम", "कमी", "रकम"]),
    ("काम", ["मेरा काम।"], ["कीमा", "कामना"]),
    ("광고", ["광고를 봤다", "광고입니다", "#광고"], ["광고판", "관광고속"]),
    ("مسابقة", ["في المسابقة", "وبالمسابقة", "مُسَابَقَة"], ["مسابقات"]),
    ("حب", ["حب"], ["كحب", "صاحب"]),
    ("הגרלה", ["בהגרלה"], ["הגרלות"]),
    ("障害", ["通信障害です"], ["障子の害"]),
    ("ไม", ["ไมค์"], ["ไม่"]),
    ("❤️", ["love❤you"], ["love"]),
    ("indirim", ["İNDİRİM var", "INDIRIM"], ["indirimli"]),
    ("İNDİRİM", ["indirim"], []),
    ("arıza", ["ARIZA var", "Arıza"], []),
    ("βλάβη", ["ΒΛΑΒΗ τώρα", "Βλάβη"], ["βλάβες"]),
    ("мой", ["МОЙ"], ["мои"]),
    ("AI", ["an AI's", "AI-made", "l'AI", "bad.AI"], ["j'ai", "J’ai", "J'AI", "je l'ai", "said"]),
    ("j'ai", ["J’ai", "J'AI"], []),
    ("l'ia", ["l'IA", "L’IA", "l'ia"], []),
    ("globex", ["d’Globex", "dell'Globex", "Globex'te"], ["globex_uk"]),
    ("14", ["at 14:30", "14."], ["3.14", "14,000"]),
    (" ", [], ["a b"]),
]


@pytest.mark.parametrize(
    ("entry", "matching", "non_matching"), CASES, ids=[case[0] for case in CASES]
)
def test_matching_respects_symbols_and_combining_marks(entry, matching, non_matching):
    assert [
        text for text in matching + non_matching if WordMatcher([entry]).matches_any(text)
    ] == matching


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("giveaway", True),
        ("prizes", True),
        ("quotes", False),
        ("link", False),
        ("status", False),
        ("co", False),
        ("look big", False),
    ],
)
def test_mute_matches_quoted_text_without_labels_or_links(word, expected):
    post = Post(
        id=1,
        author="ada",
        text="https://t.co/abc look",
        quoted=QuotedPost(author="bo", text="big giveaway"),
        card=Preview("Prizes"),
        links=("https://x.com/bo/status/2",),
    )
    assert is_muted(post, Mute(words=[word])) is expected


@settings(max_examples=40, deadline=None)
@given(
    st.text(st.sampled_from("ab #@$+-.'(\\[कीを광") | st.characters(categories=["L"])).filter(
        str.strip
    )
)
def test_any_entry_matches_itself(entry):
    assert WordMatcher([entry]).matches_any(entry)
