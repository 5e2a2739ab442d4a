apiVersion: v1
kind: Pod
metadata:
  name: checkout
  namespace: shop
  labels:
    koordinator.sh/priority-class: koord-prod
    scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.invalid/checkout
      resources:
        requests: {cpu: "1"}
