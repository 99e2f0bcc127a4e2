# A broker, Prometheus and Grafana for a daemon on this Linux machine.
# They share the host's network, so that they reach its metrics, and listen on loopback only.
name: streamgenre

x-service: &service
  network_mode: host
  restart: unless-stopped

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/streamgenre.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/streamgenre.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/streamgenre.json:ro
      - grafana:/var/lib/grafana

volumes:
  prometheus:
  grafana:
