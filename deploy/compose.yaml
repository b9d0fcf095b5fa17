# tweetwatch and its web pages, PostgreSQL, Prometheus and Grafana. See docs/deployment.md.
name: tweetwatch

services:
  tweetwatch:
    extends: { file: services.yaml, service: tweetwatch }
    env_file: .env
    environment:
      TWEETWATCH_CONFIG: /config/tweetwatch.toml
      TWEETWATCH_DATABASE: postgresql://tweetwatch@postgres/tweetwatch
      TWEETWATCH_LISTEN: 0.0.0.0:9464
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in deploy/.env}
    volumes:
      - ./config:/config:ro
      - tweetwatch:/data
    depends_on:
      postgres: { condition: service_healthy }

  # It has no env_file, and so none of the keys.
  web:
    extends: { file: services.yaml, service: web }
    command: [web, "--listen=0.0.0.0:9465"]
    environment:
      TWEETWATCH_CONFIG: /config/tweetwatch.toml
      TWEETWATCH_DATABASE: postgresql://tweetwatch@postgres/tweetwatch
      TWEETWATCH_WEB_PASSWORD: ${TWEETWATCH_WEB_PASSWORD:?put it in deploy/.env}
      # A reverse proxy on the host reaches the container from the network's gateway.
      TWEETWATCH_TRUSTED_PROXIES: ${TWEETWATCH_TRUSTED_PROXIES-${NETWORK_PREFIX:-172.30.94}.1}
      PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in deploy/.env}
    volumes:
      - ./config:/config:ro
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    image: docker.io/library/postgres:17.12-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: tweetwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in deploy/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tweetwatch]
      interval: 5s
      retries: 20

  prometheus:
    extends: { file: services.yaml, service: prometheus }

  grafana:
    extends: { file: services.yaml, service: grafana }
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put GRAFANA_PASSWORD in deploy/.env}

networks:
  default:
    ipam:
      config:
        - subnet: ${NETWORK_PREFIX:-172.30.94}.0/24
          gateway: ${NETWORK_PREFIX:-172.30.94}.1

volumes:
  tweetwatch:
  postgres:
  prometheus:
  grafana:
