<?xml version="1.0" encoding="utf-8"?>
{% import "parts.html" as parts %}
{# Feed readers ignore style sheets, so each line break needs an element. #}
{% macro post_body(content) %}
<p dir="auto">{{ parts.segments(content.segments) | replace("\n", "<br/>" | safe) }}</p>
{% for title in content.preview_titles %}<p dir="auto">{{ title | one_line(300) }}</p>{% endfor %}
{% if content.poll %}<p dir="auto">Poll: {{ content.poll | join(" / ") | one_line(300) }}</p>{% endif %}
{% for attachment in content.attachments %}<p>{{ parts.segments([attachment]) }}</p>{% endfor %}
{% endmacro %}
{% set feed_url = absolute_urls.build_url("/feed.atom", **parameters) %}
{% set subject = watch_selection.client | client_title if watch_selection.client
                 else watch_selection.watches | map("watch_title") | join(", ")
                   if watch_selection.is_explicit
                 else "every watch" %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <title>{{ kind | capitalize }} of {{ subject }}</title>
  <id>{{ build_urn("feed", parameters | dictsort | rejectattr(0, "eq", "after") | list) }}</id>
  <updated>{{ updated | iso }}</updated>
  <author><name>tweetwatch</name></author>
  <link rel="self" href="{{ feed_url }}"/>
  {% if next_token %}
  <link rel="next"
        href="{{ absolute_urls.build_url('/feed.atom', **dict(parameters, after=next_token)) }}"/>
  {% endif %}
  <link href="{{ absolute_urls.build_url('/' ~ kind,
      **dict(parameters, kind=none, after=none, limit=none)) }}"/>
  {% for match in posts %}
  {% set post = match.post %}
  <entry>
    <id>https://x.com/i/status/{{ post.id }}</id>
    <title>@{{ post.author }}: {{ (post.article.title if post.article else post.text) | one_line(100) }}</title>
    <updated>{{ post.created_at | iso }}</updated>
    <author><name>{{ post.author_name or "@" ~ post.author }}</name></author>
    <link href="{{ post.url }}"/>
    {% for term in (match.watch, match.sentiment) + match.labels if term %}
    <category term="{{ term }}"/>
    {% endfor %}
    <content type="html">
      {% filter forceescape %}
        {% set content = post | post_content %}
        {{ post_body(content) }}
        {% if content.quote %}
        <blockquote>
          <p>@{{ content.quote.author }}:</p>
          {{ post_body(content.quote.content) }}
        </blockquote>
        {% endif %}
        {% if post.first_version_id %}
        <p>An edit of <a href="https://x.com/i/status/{{ post.first_version_id }}">an earlier post</a>.</p>
        {% endif %}
        {% if post.is_deleted %}<p>This post has been deleted.</p>{% endif %}
      {% endfilter %}
    </content>
  </entry>
  {% endfor %}
  {% for id, summary in summaries %}
  <entry>
    <id>{{ build_urn("summary", summary.watch, summary.created, id) }}</id>
    <title>{{ summary.watch | watch_title or summary.subject }}: {{ summary.content.headline }}</title>
    <updated>{{ summary.created | iso }}</updated>
    <link href="{{ absolute_urls.build_search_url(watch=summary.watch, client=summary.client,
        time_range=summary.period) }}"/>
    <category term="{{ summary.subject }}"/>
    <content type="xhtml">
      <div xmlns="http://www.w3.org/1999/xhtml">{{ parts.themes(summary) }}</div>
    </content>
  </entry>
  {% endfor %}
</feed>
