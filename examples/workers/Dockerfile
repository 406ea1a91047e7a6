# Built by compose.yaml, from the root of the repository.
FROM python:3.11-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ffmpeg git \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/backline
RUN pip install --no-cache-dir --constraint /opt/backline/constraints.txt \
    '/opt/backline[celery,streams]'

RUN useradd --create-home backline && install --directory --owner backline /srv/backline
USER backline
ENV BACKLINE_HOME=/srv/backline
WORKDIR /srv/backline
ENTRYPOINT ["backline"]
