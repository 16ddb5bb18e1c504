apiVersion: 1
providers:
  - name: hyperwatch
    folder: hyperwatch
    type: file
    options:
      path: /etc/grafana/dashboards
