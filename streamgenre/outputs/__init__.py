"""Where estimates go: MQTT, Home Assistant, Prometheus and the terminal."""
