# What compose.yaml and compose.demo.yaml have in common.
services:
  image:
    build: { context: .., dockerfile: deploy/Dockerfile }
    restart: unless-stopped
    init: true
    read_only: true
    tmpfs: ["/tmp:exec"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 15s

  tweetwatch:
    extends: image
    ports: ["127.0.0.1:9464:9464"]

  web:
    extends: image
    ports: ["127.0.0.1:9465:9465"]
    healthcheck: { disable: true } # the image's check is for the daemon

  prometheus:
    image: docker.io/prom/prometheus:v3.13.7
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: docker.io/grafana/grafana:13.4.1
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
