"""Post JSON in the TwitterAPI.io format."""

from monitor.post import get_min_id_at
from monitor.providers.twitterapi import SCHEMA
from testbed.workloads import START

ID = get_min_id_at(START - 100)
VIDEO = {
    "media_url_https": "https://example.com/still.jpg",
    "video_info": {
        "variants": [
            {"url": "https://example.com/list.m3u8"},
            {"url": "https://example.com/large.mp4", "bitrate": 2176000},
            {"url": "https://example.com/small.mp4", "bitrate": 632000},
        ]
    },
}
FULL_ITEM = {
    "text": "@bob look",
    "author": {"userName": "ada", "id": "1890123497709947791", "name": "Ada 愛"},
    "conversationId": "11",
    "inReplyToId": "12",
    "inReplyToUsername": None,
    "inReplyToUserId": "77",
    "quoted_tweet": {"id": "13"},
    "quoteCount": 4,
    "entities": {
        "urls": [{"expanded_url": "https://example.com/a"}, {"expanded_url": "http://b.example"}],
        "hashtags": [{"text": "障害"}, {"text": "Down"}],
        "user_mentions": [{"id_str": "77", "screen_name": "bob"}] * 2,
    },
    "extendedEntities": {"media": [{"media_url_https": "https://example.com/p.jpg"}, VIDEO]},
}
MALFORMED_ITEM = {
    "author": {"id": "9" * 19, "name": "a\0b\ud800"},
    "conversationId": -1,
    "inReplyToUsername": "<b>",
    "quoteCount": "many",
    "entities": {
        "urls": [{"expanded_url": "javascript:alert(1)"}, {"expanded_url": "https://a b"}, None],
        "hashtags": "none",
    },
    "extendedEntities": {"media": [{"video_info": {"variants": [3]}}]},
}


def parse_post(post_id=ID, **fields):
    return SCHEMA.parse_post({**fields, "id": str(post_id)}, START)
