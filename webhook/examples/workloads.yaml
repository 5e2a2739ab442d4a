# podrank mutate -f examples/workloads.yaml --policy examples/policy.yaml --snapshot examples/cluster.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
  namespace: shop
spec:
  selector:
    matchLabels: {app: storefront}
  template:
    metadata:
      labels: {app: storefront}
    spec:
      containers:
        - name: main
          image: example.com/storefront
          resources:
            requests: {cpu: 0.5, memory: 256Mi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly-export
  namespace: shop
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        metadata:
          labels:
            koordinator.sh/priority-class: koord-free
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: example.com/export
