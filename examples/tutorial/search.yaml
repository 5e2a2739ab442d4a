apiVersion: v1
kind: Pod
metadata:
  name: search
  namespace: shop
  labels:
    podrank.io/tier: koord-prod
    podrank.io/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.invalid/search
      resources:
        requests: {cpu: "1"}
