# A cluster from before podrank: eight pods of one CPU fill it, and none has a priority.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: lab}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: main
          image: example.invalid/web
          resources:
            requests: {cpu: "1"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crunch, namespace: lab}
spec:
  replicas: 2
  selector:
    matchLabels: {app: crunch}
  template:
    metadata:
      labels:
        app: crunch
        podrank.io/tier: koord-batch
    spec:
      containers:
        - name: main
          image: example.invalid/crunch
          resources:
            requests: {cpu: "1"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: crunch, namespace: lab}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: crunch}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: simulation, namespace: lab}
spec:
  replicas: 2
  selector:
    matchLabels: {app: simulation}
  template:
    metadata:
      labels:
        app: simulation
        podrank.io/tier: koord-free
        podrank.io/preemptible: "false"
    spec:
      containers:
        - name: main
          image: example.invalid/simulation
          resources:
            requests: {cpu: "1"}
