# A full cluster of three nodes, for --snapshot. Three of its five namespaces have opted in.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {podrank.io/enabled: "true"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ml
  labels: {podrank.io/enabled: "true"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: dev
  labels: {podrank.io/enabled: "true", env: dev}
---
apiVersion: v1
kind: Namespace
metadata:
  name: analytics
---
apiVersion: v1
kind: Namespace
metadata:
  name: legacy
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: business-critical}
value: 20000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: training-high}
value: 8000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: training-low}
value: 2000
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: node-2, labels: {pool: training}}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata: {name: node-3}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
# node-1 runs services.
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, uid: web, controller: true}]
spec:
  nodeName: node-1
  priorityClassName: podrank.koord-prod.9500.never
  priority: 9500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/web, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  namespace: shop
  labels: {koordinator.sh/priority-class: koord-mid, podrank.io/preemptible: "false"}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, uid: cache, controller: true}]
spec:
  nodeName: node-1
  priorityClassName: podrank.koord-mid.7500.never
  priority: 7500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/cache, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: reports-0
  namespace: shop
  labels: {koordinator.sh/priority-class: koord-free}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: reports, uid: reports, controller: true}]
spec:
  nodeName: node-1
  priorityClassName: podrank.koord-free.3500.never
  priority: 3500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/reports, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: billing-0
  namespace: legacy
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: billing, uid: billing, controller: true}]
spec:
  nodeName: node-1
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/billing, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: billing-1
  namespace: legacy
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: billing, uid: billing, controller: true}]
spec:
  nodeName: node-1
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/billing, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: queries-0
  namespace: analytics
  labels: {scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: queries, uid: queries, controller: true}]
spec:
  nodeName: node-1
  priority: 0
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/queries, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
# A pod that may preempt, and waits for room.
apiVersion: v1
kind: Pod
metadata:
  name: checkout-1
  namespace: shop
  labels: {scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: checkout, uid: checkout, controller: true}]
spec:
  priorityClassName: podrank.koord-prod.9500.preempt
  priority: 9500
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/checkout, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Pending}
---
# node-2 runs two jobs. The lower can spare one of its three pods.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: sweep, namespace: ml}
spec: {minMember: 2, priorityClassName: training-low}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-0
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-batch}
  annotations: {scheduling.k8s.io/group-name: sweep}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: sweep, uid: sweep, controller: true}]
spec:
  nodeName: node-2
  priorityClassName: podrank.koord-batch.5500.never
  priority: 5500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/sweep, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-1
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-batch}
  annotations: {scheduling.k8s.io/group-name: sweep}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: sweep, uid: sweep, controller: true}]
spec:
  nodeName: node-2
  priorityClassName: podrank.koord-batch.5500.never
  priority: 5500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/sweep, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: sweep-2
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-batch}
  annotations: {scheduling.k8s.io/group-name: sweep}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: sweep, uid: sweep, controller: true}]
spec:
  nodeName: node-2
  priorityClassName: podrank.koord-batch.5500.never
  priority: 5500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/sweep, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: tune, namespace: ml}
spec: {minMember: 1, priorityClassName: training-high}
---
apiVersion: v1
kind: Pod
metadata:
  name: tune-0
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-batch}
  annotations: {scheduling.k8s.io/group-name: tune}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: tune, uid: tune, controller: true}]
spec:
  nodeName: node-2
  priorityClassName: podrank.koord-batch.5500.never
  priority: 5500
  preemptionPolicy: Never
  containers: [{name: main, image: example.com/tune, resources: {requests: {cpu: 2, memory: 4Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
# A job that waits for room.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata: {name: retrain, namespace: ml}
spec: {minMember: 2, priorityClassName: training-high}
---
apiVersion: v1
kind: Pod
metadata:
  name: retrain-0
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-mid, scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority}
  annotations: {scheduling.k8s.io/group-name: retrain}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: retrain, uid: retrain, controller: true}]
spec:
  nodeSelector: {pool: training}
  priorityClassName: podrank.koord-mid.7500.preempt
  priority: 7500
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/retrain, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata:
  name: retrain-1
  namespace: ml
  labels: {koordinator.sh/priority-class: koord-mid, scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority}
  annotations: {scheduling.k8s.io/group-name: retrain}
  ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: retrain, uid: retrain, controller: true}]
spec:
  nodeSelector: {pool: training}
  priorityClassName: podrank.koord-mid.7500.preempt
  priority: 7500
  preemptionPolicy: PreemptLowerPriority
  containers: [{name: main, image: example.com/retrain, resources: {requests: {cpu: 1, memory: 2Gi}}}]
status: {phase: Pending}
---
# node-3 is reserved. Only the first of its Reservations has both a priority and the mark.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: spare
  labels: {podrank.io/preemptible: "true"}
spec:
  ttl: 0s
  owners: [{labelSelector: {matchLabels: {reservation: spare}}}]
  template:
    spec:
      priority: 3500
      containers: [{name: main, image: example.com/pause, resources: {requests: {cpu: 4}}}]
status: {phase: Available, nodeName: node-3, allocatable: {cpu: 4}}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: unmarked
spec:
  ttl: 0s
  owners: [{labelSelector: {matchLabels: {reservation: unmarked}}}]
  template:
    spec:
      priority: 3500
      containers: [{name: main, image: example.com/pause, resources: {requests: {cpu: 2}}}]
status: {phase: Available, nodeName: node-3, allocatable: {cpu: 2}}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: no-priority
  labels: {podrank.io/preemptible: "true"}
spec:
  ttl: 0s
  owners: [{labelSelector: {matchLabels: {reservation: no-priority}}}]
  template:
    spec:
      containers: [{name: main, image: example.com/pause, resources: {requests: {cpu: 2}}}]
status: {phase: Available, nodeName: node-3, allocatable: {cpu: 2}}
---
# A Reservation that may preempt, and waits for room.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Reservation
metadata:
  name: launch-day
  labels: {scheduling.koordinator.sh/can-preempt: "true"}
spec:
  ttl: 0s
  owners: [{labelSelector: {matchLabels: {reservation: launch-day}}}]
  template:
    spec:
      priority: 9500
      containers: [{name: main, image: example.com/pause, resources: {requests: {cpu: 4}}}]
status: {phase: Pending}
