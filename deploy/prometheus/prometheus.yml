# For the Compose stack. Elsewhere, keep the jobs' names starting with "hyperwatch".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: hyperwatch
    static_configs:
      - targets: ["daemon:9464"]
  - job_name: hyperwatch-deliver
    static_configs:
      - targets: ["deliver:9465"]
