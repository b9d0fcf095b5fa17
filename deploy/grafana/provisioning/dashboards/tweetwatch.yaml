apiVersion: 1
providers:
  - name: tweetwatch
    folder: tweetwatch
    type: file
    options:
      path: /etc/grafana/dashboards
