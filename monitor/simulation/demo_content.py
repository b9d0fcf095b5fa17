"""Templates of posts and summaries about two fictional products."""

from typing import NamedTuple

from monitor.post import Sentiment


class Topic(NamedTuple):
    sentiment: Sentiment
    label: str
    headline: str  # used when this is a summary's first topic
    theme: str
    templates: tuple[str, ...]  # "{}" is replaced by the product name


SPEED = Topic(
    sentiment="positive",
    label="praise",
    headline="Faster search is what people notice most about {}",
    theme="Search and start-up feel much faster, above all in large workspaces.",
    templates=(
        "{} search is twice as fast as last week. Whoever did that, thank you",
        "Opened a 4,000-page workspace in {} and it just… opened",
        "Moved our whole team to {} this morning. It took less time than the meeting about it",
        "{} finally has a dark mode and my eyes would like to send a card",
        "Small thing, but every single action in {} works from the keyboard",
        "Wrote a whole chapter on the train with no signal. {} synced it all at the station",
    ),
)
PRICE = Topic(
    sentiment="negative",
    label="pricing",
    headline="Small teams question what {} costs per seat",
    theme="Small teams find the price per seat hard to justify, and some compare alternatives.",
    templates=(
        "I like {}, but $14 a seat for five people is more than our hosting bill",
        "{} put version history behind the team plan. That one stings",
        "Is there a cheaper {} plan for nonprofits? Cannot find one anywhere",
    ),
)
EVALUATION = Topic(
    sentiment="neutral",
    label="lead",
    headline="Teams choosing a notes tool ask how {} compares",
    theme="People choosing a tool ask about offline use, imports and larger teams.",
    templates=(
        "Anyone using {} with a team of about 30? How does it hold up?",
        "Looking for a notes app that works offline. Is {} any good?",
        "Can {} import a folder of Markdown files and keep the links between them?",
    ),
)
GUIDES = Topic(
    sentiment="neutral",
    label="",
    headline="Guides and templates for {} are passed around",
    theme="Several people share their own setups and templates.",
    templates=(
        "How we run our weekly planning in {}, template included",
        "Notes from a year of keeping a research log in {}",
        "What is new in {} this month: tables, a calendar view and a public API",
        "Wrote up the five {} shortcuts that I use every day",
    ),
)
OUTAGE = Topic(
    sentiment="negative",
    label="outage",
    headline="{} sign-in is failing, and people are locked out of their notes",
    theme="Sign-in loops back to the start on the web and on phones, in several countries.",
    templates=(
        "Is {} down for anyone else? Sign-in just spins",
        "{} logged me out and will not let me back in. I present in 20 minutes",
        "Our entire runbook is in {}. Including the page on what to do when {} is down",
        "The {} status page says all is well. All is not well",
        "Blank page on {} from Lisbon, on the web and the phone",
        "{} login sends me straight back to the start",
        "Three browsers, two laptops, same {} login loop",
        "Nobody in our office gets past the {} login",
        "Reset my password twice before I saw that the {} login itself is broken",
        "{} login fails with error 502, and my exam notes are in there",
        "Any estimate for a fix to the login, {}?",
        "The {} phone app is stuck on the login screen too",
        "Client call in an hour and the {} login keeps timing out",
    ),
)
RECOVERY = Topic(
    sentiment="positive",
    label="praise",
    headline="{} is back, and nobody reports lost work",
    theme="Sign-in works again, and notes written offline have synced.",
    templates=(
        "{} is back for me, and everything that I wrote offline is there",
        "Credit to {} for a clear explanation within the hour",
    ),
)

# Appended to make duplicate posts rare.
SUFFIXES = ("", "", "", " 👀", " #productivity", " #remotework", " 🙃", " (via a colleague)")
NAMES = (
    *("Amber Heron", "Brisk Otter", "Calm Finch", "Dusty Lynx", "Early Wren", "Frosty Marten"),
    *("Gentle Ibis", "Hasty Vole", "Idle Tern", "Jolly Newt", "Keen Plover", "Lucky Stoat"),
)
SITES = ("blog.example.com", "news.example.org", "forum.example.net", "video.example.com")
