image:
  # Build it from the Dockerfile, and push it where your nodes can pull it.
  repository: podrank
  # Default: the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The policy file. Running pods pick up a change without a restart.
# `reservations.action` also decides which write rights the sidecar is granted.
policy: {}

logLevel: info

# Environment variables for both servers, as in a container's `env`.
extraEnv: []

webhook:
  replicas: 2
  # Fail: no pod starts unranked. Ignore: pods start while podrank is down, but past every limit.
  failurePolicy: Fail
  # At least 4, since podrank may wait 3 s for a class that has just been created.
  timeoutSeconds: 5
  # The firewall of a private GKE cluster lets the API server reach only 443 and 10250.
  port: 10250
  probePort: 8080
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    # Room for the buffers of 1,024 connections, so that stalled clients cannot get it killed.
    limits: {memory: 1Gi}
  autoscaling:
    enabled: false
    maxReplicas: 6
    targetCPUUtilization: 300

decide:
  enabled: true
  # The schedulers whose pods podrank preempts for, so that its guards hold. []: they preempt as they please.
  preemptFor: [default-scheduler]
  # false: it shares the webhook's pods and ServiceAccount, and while it restarts that pod admits nothing.
  separate: true
  # Used only when `separate` is true.
  replicas: 2
  port: 8444
  probePort: 8081
  # A fixed address, for a scheduler on the host network, which cannot resolve Service names.
  clusterIP: ""
  # Callers with a certificate for one of these names are let in.
  clientNames: [kube-scheduler]
  # A Secret of yours whose key `token` holds tokens, one a line. Volcano needs one.
  tokenSecret: ""
  # Enough for 150,000 pods. Set a memory limit only with `separate`.
  resources:
    requests: {cpu: 100m, memory: 400Mi}

# The TLS port of both Services.
servicePort: 443

# Seconds that a stopping pod keeps answering, while nodes take it out of the Service.
shutdownDelaySeconds: 10

# For an API server that cannot reach pod addresses, as on EKS with an overlay network.
# Needs another `webhook.port`, since 10250 is the kubelet's, and a privileged namespace.
hostNetwork: false

priorityClassName: system-cluster-critical
# GKE refuses that class outside kube-system unless a quota is scoped to it.
priorityClassQuota: true

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
affinity: {}
podAnnotations: {}
podLabels: {}
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

certManager:
  # false: podrank issues and renews its own certificates.
  enabled: false
  # Default: a CA made for podrank alone. Any other must fill in ca.crt.
  issuerRef: {}

networkPolicy:
  enabled: false
  # NetworkPolicy peers for each port. An empty list allows every source.
  webhookFrom: []
  decideFrom: []
  metricsFrom: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for your Prometheus to select them by.
  labels: {}
