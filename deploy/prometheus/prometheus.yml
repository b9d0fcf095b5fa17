global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: tweetwatch
    static_configs:
      - targets: ["tweetwatch:9464"] # list every replica

# To send the alerts on, run Alertmanager with alertmanager.yml and add:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["alertmanager:9093"]
