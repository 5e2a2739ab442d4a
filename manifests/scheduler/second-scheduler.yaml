# A stock kube-scheduler that asks podrank, for clusters whose own scheduler cannot take an extender.
# Pods choose it with `schedulerName: podrank-scheduler`. It needs the Secret podrank-scheduler-client.
# See docs/enforcement.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podrank-scheduler
  labels: {app.kubernetes.io/name: podrank-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects:
  - {kind: ServiceAccount, name: podrank-scheduler, namespace: podrank-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podrank-scheduler-volumes
  labels: {app.kubernetes.io/name: podrank-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects:
  - {kind: ServiceAccount, name: podrank-scheduler, namespace: podrank-system}
---
# For authenticating the callers of its own metrics port.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podrank-scheduler-authentication
  namespace: kube-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: podrank-scheduler, namespace: podrank-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
rules:
  # system:kube-scheduler already allows creating a Lease.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podrank-scheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podrank-scheduler}
subjects:
  - {kind: ServiceAccount, name: podrank-scheduler, namespace: podrank-system}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      resourceNamespace: podrank-system
      resourceName: podrank-scheduler
    profiles:
      - schedulerName: podrank-scheduler
    extenders:
      - urlPrefix: https://podrank-decide.podrank-system.svc/kube-scheduler
        preemptVerb: preempt
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: 1s
        enableHTTPS: true
        tlsConfig:
          serverName: podrank-decide.podrank-system.svc
          caFile: /etc/podrank/client/ca.crt
          certFile: /etc/podrank/client/tls.crt
          keyFile: /etc/podrank/client/tls.key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: podrank-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: podrank-scheduler}
    spec:
      serviceAccountName: podrank-scheduler
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podrank-scheduler}
      containers:
        - name: kube-scheduler
          # Use your API server's minor version, or the one before it. Never a newer one.
          image: registry.k8s.io/kube-scheduler:v1.34.3
          command:
            - kube-scheduler
            - --config=/etc/podrank/scheduler/config.yaml
            # A veto can lapse with no event that wakes the pod. The default is five minutes.
            - --pod-max-in-unschedulable-pods-duration=20s
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 15
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/podrank/scheduler, readOnly: true}
            - {name: client, mountPath: /etc/podrank/client, readOnly: true}
      volumes:
        - name: config
          configMap: {name: podrank-scheduler}
        - name: client
          secret: {secretName: podrank-scheduler-client, defaultMode: 288}  # 0440
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podrank-scheduler
  namespace: podrank-system
  labels: {app.kubernetes.io/name: podrank-scheduler}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: podrank-scheduler}
