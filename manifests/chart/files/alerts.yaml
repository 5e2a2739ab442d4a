groups:
  - name: podrank
    rules:
      - alert: PodrankWebhookDown
        expr: absent(podrank_ready{job="podrank"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No podrank webhook is ready, so opted-in namespaces cannot create ranked pods.
          description: Run `podrank doctor`. To switch it off, delete the MutatingWebhookConfiguration podrank.
      - alert: PodrankWebhookUnreachable
        expr: sum(rate(apiserver_admission_webhook_rejection_count{name="pods.podrank.io", error_type="calling_webhook_error"}[5m])) > 0 or sum(rate(apiserver_admission_webhook_fail_open_count{name="pods.podrank.io"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The API server's calls to podrank are failing.
          description: Run `podrank doctor`; suspect a firewall, a NetworkPolicy or the certificate.
      - alert: PodrankAdmissionErrors
        expr: sum(rate(podrank_admissions_total{outcome="error"}[5m])) / sum(rate(podrank_admissions_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of admission requests end in an error.
          description: The webhook logs each cause as admission_failed.
      - alert: PodrankAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(podrank_admission_seconds_bucket[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of admission requests take over 250 ms.
          description: Look for a stale cache or a starved CPU.
      - alert: PodrankCacheStale
        expr: min by (job, pod) (podrank_cache_fresh) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has lost its watch. A sidecar in this state allows no preemption."
          description: The log gives the cause as watch_failed.
      - alert: PodrankDecisionErrors
        expr: sum by (path) (rate(podrank_decision_failures_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar cannot answer on {{ $labels.path }}, so that caller cannot preempt."
          description: The sidecar logs each cause as request_failed.
      - alert: PodrankReservationActionsFailing
        expr: sum by (action) (rate(podrank_reservation_actions_total{outcome="failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The step {{ $labels.action }} keeps failing, so a Reservation cannot preempt."
          description: The sidecar logs each cause as reservation_action_failed. Run `podrank doctor` to check its rights.
      - alert: PodrankPolicyBroken
        expr: min(podrank_policy_valid) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The policy file is broken. The last good one is in force, but no new podrank pod can start.
          description: The log names the key as policy_reload_rejected.
      - alert: PodrankManagedClassesMissing
        expr: max(podrank_managed_classes_missing) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: podrank cannot create a PriorityClass, so pods that need it are refused.
          description: The log gives the cause as managed_class_not_created.
      - alert: PodrankCredentialsUnusable
        expr: max by (source) (podrank_credentials_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "podrank cannot use its {{ $labels.source }}, and goes on with the last good value."
          description: The log gives the cause as credentials_unusable.
      - alert: PodrankCertificateExpiring
        expr: min(podrank_certificate_expiry_timestamp_seconds > 0) - time() < 10 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The serving certificate has under 10 days left, and should have been renewed at 15.
          description: Run `podrank doctor`.
      - alert: PodrankClientCertificateExpiring
        expr: max by (caller) (podrank_client_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The client certificate of {{ $labels.caller }} has under 30 days left. Without it, preemption stops."
          description: Issue a new one with `podrank certificate client`.
      - alert: PodrankCallersRefused
        expr: sum by (reason) (rate(podrank_callers_refused_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The sidecar keeps refusing a caller. If that is a scheduler, it cannot preempt.
          description: Check the scheduler's client certificate or token.
