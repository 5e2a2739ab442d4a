# Asks for nothing, and has requests: the production tier.
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
spec:
  containers:
    - name: main
      image: example.com/web
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Has no requests: the batch tier.
apiVersion: v1
kind: Pod
metadata:
  name: cleanup
  namespace: shop
spec:
  containers:
    - name: main
      image: example.com/cleanup
---
# Chooses its tier with a label.
apiVersion: v1
kind: Pod
metadata:
  name: search
  namespace: shop
  labels:
    koordinator.sh/priority-class: koord-mid
spec:
  containers:
    - name: main
      image: example.com/search
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Keeps the value of the class it names, and loses the right to preempt.
apiVersion: v1
kind: Pod
metadata:
  name: payments
  namespace: shop
spec:
  priorityClassName: business-critical
  containers:
    - name: main
      image: example.com/payments
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Asks for that right with a label.
apiVersion: v1
kind: Pod
metadata:
  name: checkout
  namespace: shop
  labels:
    scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.com/checkout
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Asks for more than its namespace's rule allows, and is lowered.
apiVersion: v1
kind: Pod
metadata:
  name: experiment
  namespace: dev
  labels:
    koordinator.sh/priority-class: koord-prod
    scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.com/experiment
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Names a class that its namespace's rule does not allow, and is refused.
apiVersion: v1
kind: Pod
metadata:
  name: impostor
  namespace: shop
spec:
  priorityClassName: system-node-critical
  containers:
    - name: main
      image: example.com/impostor
      resources:
        requests: {cpu: 500m, memory: 256Mi}
---
# Its namespace has not opted in.
apiVersion: v1
kind: Pod
metadata:
  name: invoices
  namespace: legacy
spec:
  containers:
    - name: main
      image: example.com/invoices
      resources:
        requests: {cpu: 500m, memory: 256Mi}
