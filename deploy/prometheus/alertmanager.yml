# An example. Put your own receiver in place of the webhook.
route:
  receiver: on-call
  group_by: [alertname, watch]
  group_wait: 10s
  repeat_interval: 24h

receivers:
  - name: on-call
    webhook_configs:
      - url: http://127.0.0.1:5001/alerts

# A cause hides its symptoms.
inhibit_rules:
  - source_matchers: ['alertname=~"TweetwatchDown|TweetwatchStalled"']
    target_matchers: ['alertname="TweetwatchFallingBehind"']
