# The daemon, Prometheus and Grafana, published on loopback only. See docs/deployment.md.
name: streamdet

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  streamdet:
    <<: *confined
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 30s
    volumes:
      - ./config:/etc/streamdet:ro
      - cache:/var/cache/streamdet
    ports:
      - 127.0.0.1:5555:5555
      - 127.0.0.1:5556:5556
      - 127.0.0.1:9464:9464

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamdet.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000

volumes:
  cache:
  prometheus:
  grafana:
