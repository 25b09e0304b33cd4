# Prometheus alert rules for Keelson. They expect the scrape job to be named keelson. See docs/monitoring.md.
groups:
  - name: keelson
    rules:
      # `for` would start over with each new reason, so the five minutes are counted on keelson_node_healthy.
      - alert: KeelsonNodeUnhealthy
        expr: |
          keelson_node_problem
          and ignoring (reason) max_over_time(keelson_node_healthy[5m]) == 0
          and ignoring (reason) keelson_node_healthy offset 5m == 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has been unhealthy for five minutes: {{ $labels.reason }}"
          runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-node-is-unhealthy

      - alert: KeelsonAgentDown
        expr: up{job="keelson"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The agent on {{ $labels.instance }} does not answer, so nothing restarts its kubelet"
          runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-agent-is-down

      # This also finds a kubelet that recovers too quickly to make the node unhealthy.
      - alert: KeelsonKubeletCrashLooping
        expr: increase(keelson_kubelet_failures_total[15m]) >= 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The kubelet on {{ $labels.instance }} has failed three or more times in 15 minutes"
          runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-kubelet-keeps-restarting

      # increase() misses a rollback between the agent's start and its first scrape.
      - alert: KeelsonChangeRolledBack
        expr: |
          increase(keelson_changes_total{outcome="rolled-back"}[15m]) > 0
          or (
            keelson_changes_total{outcome="rolled-back"} > 0
            and ignoring (outcome) time() - keelson_process_start_time_seconds < 15 * 60
          )
        labels:
          severity: warning
        annotations:
          summary: "A change on {{ $labels.instance }} was rolled back"
          runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#a-change-was-rolled-back

      # A certificate that is valid for a year is normally renewed at least 30 days before it expires.
      - alert: KeelsonCertificateExpiring
        expr: keelson_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.instance }} has expired, or expires within 14 days"
          runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#a-certificate-is-about-to-expire
