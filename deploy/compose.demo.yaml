# The dashboards and the web pages, on simulated posts. It needs no keys, and Grafana is read-only.
name: tweetwatch-demo

services:
  tweetwatch:
    extends: { file: services.yaml, service: tweetwatch }
    command: [demo, --duration=1d, "--listen=0.0.0.0:9464"]

  web:
    extends: { file: services.yaml, service: web }
    command: [demo, --web, "--listen=0.0.0.0:9465"]
    environment:
      TWEETWATCH_WEB_PASSWORD: simulated-month # it guards only made-up data

  prometheus:
    extends: { file: services.yaml, service: prometheus }

  grafana:
    extends: { file: services.yaml, service: grafana }
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"

volumes:
  prometheus:
  grafana:
