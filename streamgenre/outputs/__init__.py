"""Where estimates and alarms go: MQTT, Home Assistant, Prometheus, people and the terminal."""
