# `docker compose up` starts the service on http://127.0.0.1:8000. See docs/deployment.md.
name: tallywood

# `api` builds the one image that the others run.
x-container: &container
  image: tallywood:local
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Further settings go in this file.
  env_file: [{path: .env, required: false}]

x-settings: &settings
  TALLYWOOD_DATA_DIR: /data
  TALLYWOOD_DATABASE_URL: ${TALLYWOOD_DATABASE_URL:-postgresql://tallywood@/tallywood?host=/run/postgresql}

x-service: &service
  <<: *container
  environment: *settings
  volumes:
    - data:/data
    - database-socket:/run/postgresql
  depends_on:
    postgres: {condition: service_healthy}

services:
  api:
    <<: *service
    build:
      context: .
      args: {EXTRAS: "${EXTRAS:-postgres,s3,dask}"}
    # At every `up`, so that an upgrade cannot start the old image. Docker's cache makes it quick.
    pull_policy: build
    command: tallywood serve --host 0.0.0.0 --no-worker
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *service
    command: tallywood worker
    environment:
      <<: *settings
      TALLYWOOD_DASK_SCHEDULER: ${TALLYWOOD_DASK_SCHEDULER:-}
    networks: [default, cluster]
    healthcheck: {disable: true}

  # It has no network, and so needs no password: only containers that mount its socket can reach it.
  postgres:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: tallywood
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - database-socket:/run/postgresql
    healthcheck:
      # Over its own loopback, as the socket also answers while the database is still being made.
      test: pg_isready --host 127.0.0.1 --username tallywood
      interval: 2s
      retries: 30

  # TALLYWOOD_DASK_SCHEDULER=tcp://dask-scheduler:8786 docker compose --profile dask up
  dask-scheduler: &dask
    <<: *container
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    # Dask runs whatever reaches it, and needs none of these.
    environment: {TALLYWOOD_API_KEY: "", TALLYWOOD_DATABASE_URL: "", AWS_SECRET_ACCESS_KEY: ""}
    profiles: [dask]
    networks: [cluster]
    healthcheck: {disable: true}

  dask-worker:
    <<: *dask
    command: dask worker ${TALLYWOOD_DASK_SCHEDULER:-tcp://dask-scheduler:8786} --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler]
    scale: 2

networks:
  cluster: {internal: true}

volumes:
  data:
  database:
  database-socket:
