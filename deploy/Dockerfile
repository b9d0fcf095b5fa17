ARG BASE=docker.io/library/python:3.15.3-slim-trixie

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY alembic alembic
COPY monitor monitor
# For a build with no network, fill deploy/wheels and pass --build-arg PIP_NO_INDEX=1.
COPY deploy/wheels wheels
ARG PIP_NO_INDEX=0
RUN python3 -m venv /opt/tweetwatch \
 && /opt/tweetwatch/bin/pip install --no-cache-dir \
      --find-links wheels --constraint constraints.txt .

FROM ${BASE}
COPY --from=build /opt/tweetwatch /opt/tweetwatch
RUN install --directory --owner 10001 --group 10001 /data
# The default database lies beside the config. With both in /data, a new container finds everything.
ENV PATH=/opt/tweetwatch/bin:$PATH TWEETWATCH_CONFIG=/data/tweetwatch.toml PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 9464 9465
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
  CMD no_proxy='*' python -c \
    "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/healthz')"
ENTRYPOINT ["tweetwatch"]
CMD ["run"]
