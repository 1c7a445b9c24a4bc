global:
  scrape_interval: 500ms
  evaluation_interval: 500ms
rule_files:
  - "@RULES@"
scrape_configs:
  # The name under which annotated pods are usually scraped.
  - job_name: kubernetes-pods
    static_configs:
      - targets: ["@TARGET@"]
