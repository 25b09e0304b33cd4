# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
  - interval: 1m
    input_series:
      # Unhealthy from minute 10 to 29, with a new cause at minute 20.
      - {series: 'keelson_node_healthy{instance="broken"}', values: 1x9 0x19 1x10}
      - {series: 'keelson_node_problem{instance="broken", reason="DiskPressure"}', values: _x10 1x9 stale}
      - {series: 'keelson_node_problem{instance="broken", reason="KubeletFailed"}', values: _x20 1x9 stale}
      # Unhealthy for three minutes.
      - {series: 'keelson_node_healthy{instance="brief"}', values: 1x11 0x2 1x25}
      - {series: 'keelson_node_problem{instance="brief", reason="KubeletFailed"}', values: _x12 1x2 stale}
      # A node that reboots for three minutes, and then needs three more to become healthy.
      - {series: 'keelson_node_healthy{instance="rebooted"}', values: 1x10 stale _x2 0x2 1x25}
      - {series: 'keelson_node_problem{instance="rebooted", reason="KubeletStarting"}', values: _x14 1x2 stale}
      # A new node that waits three minutes for its network plugin.
      - {series: 'keelson_node_healthy{instance="new"}', values: _x12 0x2 1x25}
      - {series: 'keelson_node_problem{instance="new", reason="NetworkNotReady"}', values: _x12 1x2 stale}
    alert_rule_test:
      - {alertname: KeelsonNodeUnhealthy, eval_time: 13m, exp_alerts: []}
      - alertname: KeelsonNodeUnhealthy
        eval_time: 15m30s
        exp_alerts:
          - exp_labels: {instance: broken, reason: DiskPressure, severity: critical}
            exp_annotations:
              summary: "broken has been unhealthy for five minutes: DiskPressure"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-node-is-unhealthy
      - alertname: KeelsonNodeUnhealthy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: broken, reason: KubeletFailed, severity: critical}
            exp_annotations:
              summary: "broken has been unhealthy for five minutes: KubeletFailed"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-node-is-unhealthy
      - {alertname: KeelsonNodeUnhealthy, eval_time: 30m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'up{job="keelson", instance="dead"}', values: 1x4 0x20}
      - {series: 'up{job="keelson", instance="restarted"}', values: 1x8 0 0 1x10}
      - {series: 'up{job="other", instance="other"}', values: 0x20}
    alert_rule_test:
      - {alertname: KeelsonAgentDown, eval_time: 9m, exp_alerts: []}
      - alertname: KeelsonAgentDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: keelson, instance: dead, severity: warning}
            exp_annotations:
              summary: "The agent on dead does not answer, so nothing restarts its kubelet"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-agent-is-down

  - interval: 1m
    input_series:
      - {series: 'keelson_kubelet_failures_total{instance="looping"}', values: 0x19 1 2 3x30}
      - {series: 'keelson_kubelet_failures_total{instance="twice"}', values: 0x19 1 2x30}
      # The agent restarts in the loop, and after old failures.
      - {series: 'keelson_kubelet_failures_total{instance="looping-restarted"}', values: 0x19 2 0 1x30}
      - {series: 'keelson_kubelet_failures_total{instance="restarted"}', values: 9x20 0x30}
    alert_rule_test:
      - {alertname: KeelsonKubeletCrashLooping, eval_time: 26m, exp_alerts: []}
      - alertname: KeelsonKubeletCrashLooping
        eval_time: 27m
        exp_alerts:
          - exp_labels: {instance: looping, severity: warning}
            exp_annotations:
              summary: "The kubelet on looping has failed three or more times in 15 minutes"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-kubelet-keeps-restarting
          - exp_labels: {instance: looping-restarted, severity: warning}
            exp_annotations:
              summary: "The kubelet on looping-restarted has failed three or more times in 15 minutes"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#the-kubelet-keeps-restarting
      - {alertname: KeelsonKubeletCrashLooping, eval_time: 40m, exp_alerts: []}

  - interval: 1m
    input_series:
      # The first rollback, at minute 30.
      - {series: 'keelson_changes_total{instance="first", outcome="rolled-back"}', values: 0x29 1x30}
      - {series: 'keelson_process_start_time_seconds{instance="first"}', values: 0x60}
      # The agent restarts at minute 30, and rolls back before it is scraped, so the counter does not change.
      - {series: 'keelson_changes_total{instance="at-start", outcome="rolled-back"}', values: 1x60}
      - {series: 'keelson_process_start_time_seconds{instance="at-start"}', values: 0x29 1800x30}
      # The agent restarts long after a rollback.
      - {series: 'keelson_changes_total{instance="restarted", outcome="rolled-back"}', values: 1x29 0x30}
      - {series: 'keelson_process_start_time_seconds{instance="restarted"}', values: 0x29 1800x30}
      - {series: 'keelson_changes_total{instance="restarted", outcome="applied"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: KeelsonChangeRolledBack, eval_time: 29m, exp_alerts: []}
      - alertname: KeelsonChangeRolledBack
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: first, outcome: rolled-back, severity: warning}
            exp_annotations:
              summary: "A change on first was rolled back"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#a-change-was-rolled-back
          - exp_labels: {instance: at-start, outcome: rolled-back, severity: warning}
            exp_annotations:
              summary: "A change on at-start was rolled back"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#a-change-was-rolled-back
      - {alertname: KeelsonChangeRolledBack, eval_time: 46m, exp_alerts: []}

  - interval: 1m
    input_series:
      # Time starts at 0, so these expire in 13 and in 15 days.
      - {series: 'keelson_certificate_expiry_timestamp_seconds{instance="a", certificate="api"}', values: 1123200x20}
      - {series: 'keelson_certificate_expiry_timestamp_seconds{instance="a", certificate="kubelet-client"}', values: 1296000x20}
    alert_rule_test:
      - {alertname: KeelsonCertificateExpiring, eval_time: 14m, exp_alerts: []}
      - alertname: KeelsonCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, certificate: api, severity: warning}
            exp_annotations:
              summary: "The api certificate of a has expired, or expires within 14 days"
              runbook_url: https://github.com/keelson-project/keelson/blob/main/docs/troubleshooting.md#a-certificate-is-about-to-expire
