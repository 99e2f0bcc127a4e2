apiVersion: 1
providers:
  - {name: streamgenre, type: file, options: {path: /etc/grafana/dashboards}}
