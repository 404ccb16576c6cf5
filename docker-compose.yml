# Three sites train on Adult. Written by `python -m fairshift.deploy.compose`.
x-service: &service
  image: fairshift:0.3.0
  pull_policy: never
  init: true
  cap_drop:
  - ALL
  security_opt:
  - no-new-privileges:true
  environment:
    FLWR_TELEMETRY_ENABLED: '0'
    FLWR_DISABLE_UPDATE_CHECK: '1'
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION: '1'
    FAIRSHIFT_SUPERLINK: superlink:9093
    no_proxy: '*'

services:
  setup:
    <<: *service
    command: sh -c '(test -e server/federation.json || fairshift deploy init --out . >/dev/null)
      && chown -R 1000:1000 .'
    working_dir: /federation
    build: .
    user: 0:0
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    volumes: ['server:/federation/server', 'north:/federation/sites/north', 'south:/federation/sites/south',
      'west:/federation/sites/west', './compose-runs:/federation/runs']

  superlink:
    <<: *service
    command: flower-superlink --host 0.0.0.0 --port 9093 --ssl-ca-certfile server/authority.crt
      --ssl-certfile server/server.crt --ssl-keyfile server/server.key --enable-supernode-auth
      --database state/superlink.db --disable-runtime-dependency-installation
    working_dir: /federation
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, --cacert, server/authority.crt, 'https://127.0.0.1:9093/health']
      interval: 10s
      start_period: 120s
    networks: [control]
    volumes:
    - {type: volume, source: server, target: /federation/server, read_only: true}
    - {type: bind, source: ./compose-runs, target: /federation/runs, read_only: false}
    - {type: volume, source: state, target: /federation/state}
    depends_on:
      setup: {condition: service_completed_successfully}

  gateway:
    <<: *service
    command: nginx -p state -c ../server/gateway-compose.conf
    working_dir: /federation
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, --cacert, server/authority.crt, 'https://127.0.0.1:9092/health']
      interval: 10s
      start_period: 120s
    depends_on:
      superlink: {condition: service_healthy}
    networks: [control, sites]
    volumes:
    - {type: volume, source: server, target: /federation/server, read_only: true}

  admit:
    <<: *service
    command: python -P -m fairshift.deploy.control
    working_dir: /federation
    depends_on:
      superlink: {condition: service_healthy}
    networks: [control]
    volumes:
    - {type: volume, source: server, target: /federation/server, read_only: true}

  site-1:
    <<: *service
    command: python -P -m fairshift.deploy.executor flower-supernode --isolation process --superlink
      gateway:9092 --port 9094 --root-certificates authority.crt --auth-supernode-private-key
      site.key --node-config site.toml
    working_dir: /federation/sites/north
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, 'http://127.0.0.1:9094/health']
      interval: 10s
      start_period: 120s
    depends_on:
      gateway: {condition: service_healthy}
      admit: {condition: service_completed_successfully}
    networks: [sites]
    volumes:
    - {type: volume, source: north, target: /federation/sites/north, read_only: false}

  site-2:
    <<: *service
    command: python -P -m fairshift.deploy.executor flower-supernode --isolation process --superlink
      gateway:9092 --port 9094 --root-certificates authority.crt --auth-supernode-private-key
      site.key --node-config site.toml
    working_dir: /federation/sites/south
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, 'http://127.0.0.1:9094/health']
      interval: 10s
      start_period: 120s
    depends_on:
      gateway: {condition: service_healthy}
      admit: {condition: service_completed_successfully}
    networks: [sites]
    volumes:
    - {type: volume, source: south, target: /federation/sites/south, read_only: false}

  site-3:
    <<: *service
    command: python -P -m fairshift.deploy.executor flower-supernode --isolation process --superlink
      gateway:9092 --port 9094 --root-certificates authority.crt --auth-supernode-private-key
      site.key --node-config site.toml
    working_dir: /federation/sites/west
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, 'http://127.0.0.1:9094/health']
      interval: 10s
      start_period: 120s
    depends_on:
      gateway: {condition: service_healthy}
      admit: {condition: service_completed_successfully}
    networks: [sites]
    volumes:
    - {type: volume, source: west, target: /federation/sites/west, read_only: false}

  submit:
    <<: *service
    command: fairshift deploy run .
    working_dir: /federation
    depends_on:
      superlink: {condition: service_healthy}
      admit: {condition: service_completed_successfully}
    networks: [control]
    volumes:
    - {type: volume, source: server, target: /federation/server, read_only: true}
    - {type: bind, source: ./compose-runs, target: /federation/runs, read_only: false}

networks:
  control: {internal: true}
  sites: {internal: true}
volumes:
  state: {}
  server: {}
  north: {}
  south: {}
  west: {}
