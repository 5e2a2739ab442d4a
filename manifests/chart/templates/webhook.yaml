{{- define "podrank.call" -}}
admissionReviewVersions: [v1]
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: {{ int .Values.webhook.timeoutSeconds }}
# caBundle is filled in at run time, so applying this again leaves it alone.
clientConfig:
  service:
    name: podrank
    namespace: {{ .Release.Namespace | quote }}
    port: {{ int .Values.servicePort }}
    path: /mutate
{{- end -}}

apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "podrank.clusterMetadata" "podrank" | nindent 2 }}
  annotations:
    # Asks AKS not to edit the selector, which already leaves out kube-system.
    admissions.enforcer/disabled: "true"
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/podrank-tls
    {{- end }}
webhooks:
  - name: pods.podrank.io
    {{- include "podrank.call" . | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchLabels:
        podrank.io/enabled: "true"
      matchExpressions:
        # The network's pods, and podrank's own, must be able to start while podrank is down.
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ include "podrank.excludedNamespaces" . }}
  - name: reservations.podrank.io
    {{- include "podrank.call" . | nindent 4 }}
    # A Reservation that misses the webhook has no priority, and so cannot be preempted.
    failurePolicy: Ignore
    rules:
      - apiGroups: [scheduling.koordinator.sh]
        apiVersions: [v1alpha1]
        resources: [reservations]
        operations: [CREATE]
        scope: Cluster
    objectSelector:
      matchLabels:
        podrank.io/preemptible: "true"
