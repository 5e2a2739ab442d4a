apiVersion: v1
kind: Pod
metadata:
  name: checkout
  namespace: shop
  labels:
    podrank.io/tier: koord-prod
    podrank.io/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.invalid/checkout
      resources:
        requests: {cpu: "1"}
