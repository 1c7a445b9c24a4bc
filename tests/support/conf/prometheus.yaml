global:
  scrape_interval: 500ms
  evaluation_interval: 500ms
rule_files:
  - "@RULES@"
scrape_configs:
  - job_name: oxphp
    static_configs:
      - targets: ["@TARGET@"]
