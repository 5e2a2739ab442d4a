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
          - name: overcommit
          - name: drf
            enablePreemptable: false
            enableReclaimable: false
          - name: predicates
          - name: proportion
          - name: nodeorder
          - name: binpack
          # Last. When two votes have no task in common, Volcano forgets both and starts from the next.
          - name: extender
            arguments:
              extender.urlPrefix: https://volcano:DECIDE_TOKEN@podrank-decide.podrank-system.svc/volcano
              extender.preemptableVerb: preemptable
              extender.reclaimableVerb: reclaimable
              extender.httpTimeout: 1s
              extender.ignorable: false
