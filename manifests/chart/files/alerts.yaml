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
      - alert: PodrankNoLeader
        expr: max(podrank_leader_wanted) == 1 and max(podrank_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No sidecar holds the Lease, so no ranked pod can preempt.
          description: The sidecars log the cause as lease_failed. Run `podrank doctor` to check their rights.
      - alert: PodrankEvictionsPaused
        expr: max(podrank_evictions_paused) == 1
        labels: {severity: critical}
        annotations:
          summary: podrank has paused all evictions, since ten plans in a row did not get their preemptor bound.
          description: Check that each scheduler in decide.preemptFor honours nominations.
      - alert: PodrankFruitlessPlans
        expr: sum(increase(podrank_fruitless_plans_total[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: Pods are being evicted for preemptors that are then not bound.
          description: Look for PreemptionCoolingDown Events, and run `podrank explain` on those pods.
      - alert: PodrankManyEvictions
        expr: sum(increase(podrank_evictions_total[15m])) > 10 + 0.1 * max(podrank_cache_objects{resource="pods"})
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the cluster's pods were preempted in 15 minutes.
          description: Run `podrank history` to see for whom.
      - alert: PodrankPreemptorsWaiting
        expr: sum by (state) (podrank_preemptors_waiting{state!="NotAllowed"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "For an hour there have been preemptors waiting as {{ $labels.state }}."
          description: Each one's Events say why. The cluster may need more nodes.
      - alert: PodrankGuardsBypassed
        expr: sum by (reason) (increase(podrank_guards_bypassed_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A scheduler evicted a pod that the guard {{ $labels.reason }} would have kept."
          description: Expected in Audit mode. Otherwise `podrank doctor` names whose pods can get past the guards.
      - alert: PodrankDecisionErrors
        expr: sum by (path) (rate(podrank_decision_failures_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The sidecar cannot answer on {{ $labels.path }}, so its caller preempts unguarded or not at all."
          description: The sidecar logs each cause as request_failed.
      - alert: PodrankReservationActionsFailing
        expr: sum by (action) (rate(podrank_reservation_actions_total{outcome="failed"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The step {{ $labels.action }} keeps failing, so a Reservation cannot preempt."
          description: The sidecar logs each cause as action_failed. Run `podrank doctor` to check its rights.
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
          summary: "The client certificate of {{ $labels.caller }} has under 30 days left. Without it, the extender is not asked."
          description: Issue a new one with `podrank certificate client`.
      - alert: PodrankCallersRefused
        expr: sum by (reason) (rate(podrank_callers_refused_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The sidecar keeps refusing a caller. If that is a scheduler, it preempts unguarded or not at all.
          description: Check the scheduler's client certificate or token.
