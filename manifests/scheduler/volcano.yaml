# Volcano's scheduler configuration. Replace DECIDE_TOKEN before applying it. See docs/enforcement.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: volcano-scheduler-configmap
  namespace: volcano-system
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill, preempt, reclaim"
    # One tier. When a tier allows nobody, Volcano asks the next one afresh, and that would undo a refusal.
    tiers:
      - plugins:
          # priority, conformance and proportion keep their votes. podrank does not know queues' shares,
          # and in Audit mode it does not vote at all.
          - name: priority
          # Its vote would make every lone pod immune. podrank keeps gangs at their minimum.
          - name: gang
            enablePreemptable: false
            enableReclaimable: false
          - name: conformance
          # With enableJobEnqueued, here or in proportion, a Job gets no pods in a full cluster, so it never preempts.
          - name: overcommit
            enableJobEnqueued: false
          - name: drf
            enablePreemptable: false
            enableReclaimable: false
          - name: predicates
          # Keep this order. When the votes so far have no task in common, Volcano forgets them and goes by
          # the next alone. podrank allows nothing that conformance refuses, so proportion is always heeded.
          - name: extender
            arguments:
              extender.urlPrefix: https://volcano:DECIDE_TOKEN@podrank-decide.podrank-system.svc/volcano
              extender.preemptableVerb: preemptable
              extender.reclaimableVerb: reclaimable
              # Volcano asks node by node and schedules nothing meanwhile, so a hung sidecar costs this much
              # for each node. A late answer counts as a refusal until the next cycle.
              extender.httpTimeout: 100ms
              extender.ignorable: false
          - name: proportion
            enableJobEnqueued: false
          - name: nodeorder
          - name: binpack
