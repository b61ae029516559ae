# Set POSTGRES_PASSWORD, and BRIDGE_API_KEYS unless the configuration file has keys, in the environment or in .env.
# See docs/how-to/production.md.
x-bridge: &bridge
  build: .
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    BRIDGE_DATABASE_URL: postgresql://bridge@postgres/bridge
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    BRIDGE_API_KEYS: ${BRIDGE_API_KEYS:-} # Without keys here or in the configuration file, the API does not start.
    BRIDGE_MEADOW_URL: ${BRIDGE_MEADOW_URL:-http://meadow:8086/1.0/}
    BRIDGE_MEADOW_USER: ${BRIDGE_MEADOW_USER:-}
    BRIDGE_MEADOW_PASSWORD: ${BRIDGE_MEADOW_PASSWORD:-}
    BRIDGE_AUTO_RUN: '{"IntervalSeconds": 10, "PendingRecords": 5000}'
  volumes:
    - ${BRIDGE_FOLDER:-bridge}:/data

services:
  api:
    <<: *bridge
    command: [serve, --no-worker]
    ports:
      - ${BRIDGE_PUBLISH:-127.0.0.1:8000}:8000

  worker:
    <<: *bridge
    command: [worker, --health-port, "8000"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: bridge
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bridge]
      interval: 5s
      retries: 12
    volumes:
      - postgres:/var/lib/postgresql/data

  meadow:
    profiles: [lab]
    build: tests/lab
    depends_on:
      mariadb:
        condition: service_healthy
    environment:
      LAB_DB_HOST: mariadb
    ports:
      - 127.0.0.1:8086:8086

  mariadb:
    profiles: [lab]
    image: mariadb:10.11
    environment:
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: "1"
      MARIADB_DATABASE: meadow
    healthcheck:
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]
      interval: 5s
      retries: 12

volumes:
  bridge:
  postgres:
