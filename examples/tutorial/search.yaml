apiVersion: v1
kind: Pod
metadata:
  name: search
  namespace: shop
  labels:
    koordinator.sh/priority-class: koord-prod
    scheduling.koordinator.sh/preemption-policy: PreemptLowerPriority
spec:
  containers:
    - name: main
      image: example.invalid/search
      resources:
        requests: {cpu: "1"}
