# Backline with workers, on one host. In this folder:
#
#   export FLEET_PASSWORD=$(openssl rand -hex 16) BACKLINE_CONSOLE_TOKEN=$(openssl rand -hex 16)
#   docker compose up --build --detach
#   docker compose exec -T up backline song - --detach < ../furusato.lrc
#
# Keep both values. The console is at http://127.0.0.1:3001 and asks for the token. Dagster's UI
# has no login, and stays inside its container.
name: backline

x-backline: &backline
  build:
    context: ../..
    dockerfile: examples/workers/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    BACKLINE_DATABASE_URL: postgresql://backline:${FLEET_PASSWORD:?}@postgres/backline
    BACKLINE_BROKER_URL: redis://:${FLEET_PASSWORD:?}@redis:6379/0
    BACKLINE_CONSOLE_TOKEN: ${BACKLINE_CONSOLE_TOKEN:?}
    BACKLINE_CONCURRENCY:
    BACKLINE_MODEL:
    BACKLINE_TO:
    OPENAI_API_KEY:
    OPENAI_BASE_URL:
  volumes:
    - home:/srv/backline
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  up:
    <<: *backline
    command: up --console-host 0.0.0.0 --console-port 3001
    ports:
      - 127.0.0.1:3001:3001

  model:
    <<: *backline
    command: worker --queue model
    deploy:
      replicas: 2

  media:
    <<: *backline
    command: worker --queue media

  postgres:
    image: postgres:17
    restart: unless-stopped
    # Every run's process keeps connections of its own.
    command: -c max_connections=400
    environment:
      POSTGRES_USER: backline
      POSTGRES_PASSWORD: ${FLEET_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username backline
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: ["redis-server", "--requirepass", "${FLEET_PASSWORD:?}"]

volumes:
  database:
  home:
