# Prometheus alert rules.
groups:
  - name: oxphp
    rules:
      - alert: OxphpDown
        # A target is ours if it has shown our metrics within a day, or by a name that says so.
        expr: >-
          up == 0 and on (job, instance)
          (last_over_time(oxphp_uptime_seconds[1d]) or up{job="oxphp"} or up{app_kubernetes_io_name="oxphp"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The internal listener answers under any load, so the server is down or unreachable.

      - alert: OxphpNoWorkers
        # A site whose minimum is 0 may be asleep.
        expr: oxphp_workers_current == 0 unless oxphp_workers_min == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has no PHP worker"
          description: Workers fail to start. The log has the cause at level ERROR.

      - alert: OxphpServerErrors
        expr: >-
          sum without (status) (rate(oxphp_responses_by_status_total{status="5xx"}[5m]))
          / rate(oxphp_requests_total[5m]) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of requests with 5xx"
          description: This includes 529. Unless OxphpShedding fires too, look for PHP errors in the log.

      - alert: OxphpShedding
        expr: >-
          sum without (reason) (rate(oxphp_admission_refused_total{reason=~"queue_full|wait_timeout|waiting_full|waiting_bytes"}[5m]))
          / rate(oxphp_requests_total[5m]) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} sheds {{ $value | humanizePercentage }} of requests with 529"
          description: More requests arrive than the pool finishes. Add capacity, or find what slowed the scripts.

      - alert: OxphpPoolSaturated
        expr: avg_over_time(oxphp_busy_workers[5m]) / oxphp_workers_max > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps nearly all of its workers busy"
          description: The pool cannot grow further, so a burst will be queued or shed.

      - alert: OxphpWaitBudgetReduced
        expr: oxphp_admission_wait_budget_us < oxphp_admission_wait_budget_ceiling_us / 2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Clients of {{ $labels.instance }} give up before their answer
          description: The server has shortened the time that requests may queue, to stop working for absent clients.

      - alert: OxphpPoolBlocked
        expr: rate(oxphp_admission_wait_wasted_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Requests to {{ $labels.instance }} time out while no worker starts anything
          description: Every worker is held, by a slow dependency or by a script that calls its own server.

      - alert: OxphpConnectionsExhausted
        expr: rate(oxphp_accept_stalls_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps reaching MAX_CONNECTIONS"
          description: New connections wait for a free place, or get 529.

      - alert: OxphpWorkersCrashing
        expr: increase(oxphp_dropped_requests_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Workers of {{ $labels.instance }} died in the middle of requests
          description: The usual causes are a crashing extension and the kernel's out-of-memory killer.

      - alert: OxphpLongRequest
        expr: max without (worker_id) (oxphp_worker_request_age_seconds) > 300
        labels:
          severity: info
        annotations:
          summary: A request has held a worker of {{ $labels.instance }} for {{ $value | humanizeDuration }}
          description: /__workers shows its path. Drop this rule if the application serves long streams.

      - alert: OxphpPoolStalled
        expr: oxphp_pool_stalled == 1
        labels:
          severity: critical
        annotations:
          summary: Idle workers of {{ $labels.instance }} take no requests
          description: Requests have waited for over a minute while none finished. A reload starts new workers.

      - alert: OxphpWorkersFailing
        expr: increase(oxphp_worker_recycles_by_reason_total{reason="error"}[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Workers of {{ $labels.instance }} are recycled after repeated fatal errors
          description: The log has each error with its file and line.

      - alert: OxphpMemoryRecycling
        expr: >-
          sum without (reason) (rate(oxphp_worker_recycles_by_reason_total{reason="max_memory"}[10m]))
          / rate(oxphp_worker_requests_handled_total[10m]) > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Workers of {{ $labels.instance }} reach their memory limit within 100 requests
          description: The application leaks quickly, or WORKER_MAX_MEMORY_MIB is too close to its size after boot.

      - alert: OxphpReloadFailed
        expr: increase(oxphp_reloads_total{result="failed"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A reload of {{ $labels.instance }} failed
          description: The previous release is still being served. The log has the cause at level ERROR.

      - alert: OxphpClusterUnreachable
        expr: oxphp_cluster_connected == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The Redis of CLUSTER_REDIS_URL does not answer {{ $labels.instance }}
          description: Messages, presence and purges do not pass between this server and the others. The log has the cause at level WARN.

      - alert: OxphpCertificateExpiring
        # Renewal is due with a third of the lifetime left. A host with no certificate has 0 in both.
        expr: >-
          oxphp_certificate_expiry_timestamp_seconds - time()
          < clamp_max(oxphp_certificate_lifetime_seconds / 6, 14 * 86400)
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: The certificate of {{ $labels.host }} on {{ $labels.instance }} is missing or about to expire
          description: If it comes by ACME, the log has the authority's reason at level ERROR. Otherwise renew the files.
