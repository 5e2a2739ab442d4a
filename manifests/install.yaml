# Rendered from manifests/chart with its default values by `make manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: podrank-system
  labels:
    app.kubernetes.io/name: podrank
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: podrank-critical-pods
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  # GKE needs the quota to exist; the number is not meant to bind.
  hard: {pods: "500"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-cluster-critical"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podrank
      app.kubernetes.io/component: webhook
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podrank
      app.kubernetes.io/component: decide
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podrank-policy
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
data:
  policy.yaml: |
    {}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podrank
  labels:
    app.kubernetes.io/name: podrank
rules:
  - apiGroups: [""]  # to rank pods
    resources: [namespaces, resourcequotas]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]  # to rank pods
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [""]  # to rank a pod whose namespace is brand new
    resources: [namespaces]
    verbs: [get]
  - apiGroups: ["scheduling.k8s.io"]  # to make the managed classes
    resources: [priorityclasses]
    verbs: [get, create]
  - apiGroups: ["scheduling.k8s.io"]  # to copy a class's annotations to them
    resources: [priorityclasses]
    verbs: [patch]
  - apiGroups: ["scheduling.k8s.io"]  # to give a pod the rank of its PodGroup
    resources: [podgroups]
    verbs: [get]
  - apiGroups: ["admissionregistration.k8s.io"]  # to keep caBundle
    resources: [mutatingwebhookconfigurations]
    resourceNames: [podrank]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podrank-decide
  labels:
    app.kubernetes.io/name: podrank
rules:
  - apiGroups: [""]  # to plan preemptions
    resources: [namespaces, resourcequotas, nodes, pods]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]  # to plan preemptions
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: ["policy"]  # to plan preemptions
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: ["scheduling.koordinator.sh"]  # to plan preemptions
    resources: [reservations]
    verbs: [list, watch]
  - apiGroups: ["scheduling.volcano.sh"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.incubator.k8s.io"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.sigs.dev"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.x-k8s.io"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.sigs.k8s.io"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]  # to plan preemptions
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [""]  # to plan preemptions
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: ["storage.k8s.io"]  # to plan preemptions
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: ["resource.k8s.io"]  # to plan preemptions
    resources: [resourceclaims, deviceclasses]
    verbs: [list, watch]
  - apiGroups: [""]  # to tell owners what happened
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]  # to evict victims
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]  # to set and clear nominations, and mark victims
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]  # to confirm victims; delete where eviction cannot
    resources: [pods]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podrank
  labels:
    app.kubernetes.io/name: podrank
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podrank}
subjects:
  - {kind: ServiceAccount, name: podrank, namespace: "podrank-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podrank-decide
  labels:
    app.kubernetes.io/name: podrank
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podrank-decide}
subjects:
  - {kind: ServiceAccount, name: podrank-decide, namespace: "podrank-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
rules:
  - apiGroups: [""]  # to renew the certificates
    resources: [secrets]
    resourceNames: [podrank-certs]
    verbs: [get, patch]
  - apiGroups: [""]  # to make that Secret; RBAC cannot limit create to one name
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
rules:
  - apiGroups: [""]  # to serve the certificate
    resources: [secrets]
    resourceNames: [podrank-certs]
    verbs: [get]
  - apiGroups: ["coordination.k8s.io"]  # to elect a leader
    resources: [leases]
    resourceNames: [podrank-reservations]
    verbs: [get, patch]
  - apiGroups: ["coordination.k8s.io"]  # to make that Lease; RBAC cannot limit create to one name
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podrank}
subjects:
  - {kind: ServiceAccount, name: podrank, namespace: "podrank-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podrank-decide}
subjects:
  - {kind: ServiceAccount, name: podrank-decide, namespace: "podrank-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  selector:
    app.kubernetes.io/name: podrank
    app.kubernetes.io/component: webhook
  ports:
    - {name: https, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: webhook-probes}
---
apiVersion: v1
kind: Service
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  # Promised victims are remembered by one replica, so a scheduler must keep to it.
  sessionAffinity: ClientIP
  selector:
    app.kubernetes.io/name: podrank
    app.kubernetes.io/component: decide
  ports:
    - {name: https, port: 443, targetPort: decide}
    - {name: metrics, port: 8080, targetPort: decide-probes}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podrank
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  replicas: 2
  # Time for a new pod's sidecar to fill its cache before an old pod goes.
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: podrank
      app.kubernetes.io/component: webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/component: webhook
        app.kubernetes.io/name: podrank
    spec:
      serviceAccountName: podrank
      priorityClassName: "system-cluster-critical"
      # The delay, as long again for idle connections, and time for the last replies.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podrank
              app.kubernetes.io/component: webhook
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podrank
              app.kubernetes.io/component: webhook
      containers:
        - name: webhook
          image: "podrank:0.2.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: webhook-probes, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: webhook-probes}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: webhook-probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - serve
            - --policy=/etc/podrank/policy/policy.yaml
            - --listen=:10250
            - --probe-listen=:8080
            - --namespace=podrank-system
            - --shutdown-delay=10
            - --log-level=info
            - --preempt-for=default-scheduler
            - --cert-secret=podrank-certs
            - --cert-name=podrank.podrank-system.svc
            - --cert-name=podrank-decide.podrank-system.svc
            - --webhook-configuration=podrank
          readinessProbe:
            httpGet: {path: /readyz, port: webhook-probes}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 5
          volumeMounts:
            - {name: policy, mountPath: /etc/podrank/policy, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: podrank-policy}
        # In memory, since the TLS key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podrank-decide
  namespace: "podrank-system"
  labels:
    app.kubernetes.io/name: podrank
spec:
  replicas: 2
  # Time for a new pod's sidecar to fill its cache before an old pod goes.
  minReadySeconds: 20
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: podrank
      app.kubernetes.io/component: decide
  template:
    metadata:
      labels:
        app.kubernetes.io/component: decide
        app.kubernetes.io/name: podrank
    spec:
      serviceAccountName: podrank-decide
      priorityClassName: "system-cluster-critical"
      # The delay, as long again for idle connections, and time for the last replies.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podrank
              app.kubernetes.io/component: decide
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: podrank
              app.kubernetes.io/component: decide
      containers:
        - name: decide
          image: "podrank:0.2.0"
          imagePullPolicy: IfNotPresent
          ports:
            - {name: decide, containerPort: 8444}
            - {name: decide-probes, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: decide-probes}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: decide-probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 400Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - decide
            - --policy=/etc/podrank/policy/policy.yaml
            - --listen=:8444
            - --probe-listen=:8081
            - --namespace=podrank-system
            - --shutdown-delay=10
            - --log-level=info
            - --preempt-for=default-scheduler
            - --cert-secret=podrank-certs
            - "--client-name=kube-scheduler"
          volumeMounts:
            - {name: policy, mountPath: /etc/podrank/policy, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: podrank-policy}
        # In memory, since the TLS key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
---
# Where the webhook does not rank, naming a managed class would slip past a quota on its base class.
# The dry runs of `preview` and `doctor` may, to find other policies that refuse these names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podrank-managed-classes
  labels:
    app.kubernetes.io/name: podrank
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        !(has(object.spec.priorityClassName) &&
        object.spec.priorityClassName.matches(r'^podrank\..+\.(minus)?[0-9]+\.(never|preempt)$')) ||
        request.dryRun && has(object.metadata.labels) && 'podrank.io/probe' in object.metadata.labels
      reason: Forbidden
      messageExpression: >-
        'PriorityClass ' + object.spec.priorityClassName + ' is managed by podrank, which does not rank pods in ' +
        'this namespace; name an ordinary class, and remove spec.priority and spec.preemptionPolicy'
---
# The webhook removes this label as it writes Never. A pod that still bears it would be stored as preempting.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podrank-pending-policy
  labels:
    app.kubernetes.io/name: podrank
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: podrank.io/pending-policy, operator: Exists}
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        podrank could not give this pod preemptionPolicy Never; set no label podrank.io/pending-policy, and add
        the managed class to the ResourceQuota that the warning names
---
# Selectors, unlike a condition, cost the pods of opted-in namespaces nothing. They have no "or", hence two.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podrank-managed-classes
  labels:
    app.kubernetes.io/name: podrank
spec:
  policyName: podrank-managed-classes
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: podrank.io/enabled, operator: NotIn, values: ["true"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podrank-managed-classes-excluded
  labels:
    app.kubernetes.io/name: podrank
spec:
  policyName: podrank-managed-classes
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: ["kube-system","podrank-system"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podrank-pending-policy
  labels:
    app.kubernetes.io/name: podrank
spec:
  policyName: podrank-pending-policy
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podrank
  labels:
    app.kubernetes.io/name: podrank
  annotations:
    # Asks AKS not to edit the selector, which already leaves out kube-system.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.podrank.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # caBundle is filled in at run time, so applying this again leaves it alone.
    clientConfig:
      service:
        name: podrank
        namespace: "podrank-system"
        port: 443
        path: /mutate
    reinvocationPolicy: IfNeeded
    failurePolicy: Fail
    namespaceSelector:
      matchLabels:
        podrank.io/enabled: "true"
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","podrank-system"]}
  # A pod that a quota keeps on its class can get Never only in a second call of the entry above.
  - name: second-round.podrank.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # caBundle is filled in at run time, so applying this again leaves it alone.
    clientConfig:
      service:
        name: podrank
        namespace: "podrank-system"
        port: 443
        path: /mutate/again
    failurePolicy: Fail
    objectSelector:
      matchLabels:
        podrank.io/pending-policy: first-round
    namespaceSelector:
      matchLabels:
        podrank.io/enabled: "true"
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","podrank-system"]}
  # Puts a ranked pod back on its base class when it is restored or copied to where podrank does not rank.
  - name: restores.podrank.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    # caBundle is filled in at run time, so applying this again leaves it alone.
    clientConfig:
      service:
        name: podrank
        namespace: "podrank-system"
        port: 443
        path: /mutate
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: podrank.io/enabled, operator: NotIn, values: ["true"]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","podrank-system"]}
    matchConditions:
      - name: names-a-managed-class
        expression: >-
          has(object.spec.priorityClassName) &&
          object.spec.priorityClassName.matches(r'^podrank\..+\.(minus)?[0-9]+\.(never|preempt)$')
  # Lets a ranked pod's manifest be applied again. It is called only for updates that would be refused.
  - name: updates.podrank.io
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE], scope: Namespaced}
    # caBundle is filled in at run time, so applying this again leaves it alone.
    clientConfig:
      service:
        name: podrank
        namespace: "podrank-system"
        port: 443
        path: /mutate
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["kube-system","podrank-system"]}
    matchConditions:
      - name: changes-a-rank-that-podrank-gave
        expression: >-
          (object.spec.?priorityClassName != oldObject.spec.?priorityClassName ||
          object.spec.?priority != oldObject.spec.?priority ||
          object.spec.?preemptionPolicy != oldObject.spec.?preemptionPolicy) &&
          (has(oldObject.metadata.annotations) && 'podrank.io/reason' in oldObject.metadata.annotations ||
          has(oldObject.spec.priorityClassName) &&
          oldObject.spec.priorityClassName.matches(r'^podrank\..+\.(minus)?[0-9]+\.(never|preempt)$'))
