# Start one of the two: `docker compose up -d zeek`, or `docker compose up -d netflow`.
x-botsieve: &botsieve
  build:
    context: .
    dockerfile: Containerfile
  # The console then stays on the host's loopback, and each router's export keeps its own address.
  network_mode: host
  restart: unless-stopped
  # It reaps nfdump's collectors, and passes signals on.
  init: true
  # Time to save, and to send the last notifications.
  stop_grace_period: 90s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  zeek:
    <<: *botsieve
    profiles: [zeek]
    command: [watch, /opt/zeek/logs, --state, state]
    # The number of the host's group that may read the logs.
    group_add: ["${ZEEK_GID:-10001}"]
    volumes:
      - data:/var/lib/botsieve
      - /opt/zeek/logs:/opt/zeek/logs:ro
      # ZeekControl's logs/current is a link to a folder in here.
      - /opt/zeek/spool:/opt/zeek/spool:ro

  netflow:
    <<: *botsieve
    profiles: [netflow]
    command: [watch, --netflow, "0.0.0.0:2055", --state, state]
    volumes:
      - data:/var/lib/botsieve

volumes:
  data:
