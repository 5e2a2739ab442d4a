{{- /* Takes (list $ OPERATION PATH). */}}
{{- define "podrank.call" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ int $root.Values.webhook.timeoutSeconds }}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [{{ index . 1 }}], scope: Namespaced}
# caBundle is filled in at run time, so applying this again leaves it alone.
clientConfig:
  service:
    name: podrank
    namespace: {{ $root.Release.Namespace | quote }}
    port: {{ int $root.Values.servicePort }}
    path: {{ index . 2 }}
{{- end -}}

{{- /* The network's pods, and podrank's own, must be able to start while podrank is down. */}}
{{- define "podrank.notExcluded" -}}
{key: kubernetes.io/metadata.name, operator: NotIn, values: {{ include "podrank.excludedNamespaces" . }}}
{{- end -}}

{{- /* Takes object or oldObject. */}}
{{- define "podrank.namesManagedClass" -}}
has({{ . }}.spec.priorityClassName) &&
{{ . }}.spec.priorityClassName.matches(r'^podrank\..+\.(minus)?[0-9]+\.(never|preempt)$')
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
    {{- include "podrank.call" (list . "CREATE" "/mutate") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    namespaceSelector:
      matchLabels:
        podrank.io/enabled: "true"
      matchExpressions:
        - {{ include "podrank.notExcluded" . }}
  # A pod that a quota keeps on its class can get Never only in a second call of the entry above.
  - name: second-round.podrank.io
    {{- include "podrank.call" (list . "CREATE" "/mutate/again") | nindent 4 }}
    failurePolicy: {{ .Values.webhook.failurePolicy }}
    objectSelector:
      matchLabels:
        podrank.io/pending-policy: first-round
    namespaceSelector:
      matchLabels:
        podrank.io/enabled: "true"
      matchExpressions:
        - {{ include "podrank.notExcluded" . }}
  # Puts a ranked pod back on its base class when it is restored or copied to where podrank does not rank.
  - name: restores.podrank.io
    {{- include "podrank.call" (list . "CREATE" "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {key: podrank.io/enabled, operator: NotIn, values: ["true"]}
        - {{ include "podrank.notExcluded" . }}
    matchConditions:
      - name: names-a-managed-class
        expression: >-
          {{- include "podrank.namesManagedClass" "object" | nindent 10 }}
  # Lets a ranked pod's manifest be applied again. It is called only for updates that would be refused.
  - name: updates.podrank.io
    {{- include "podrank.call" (list . "UPDATE" "/mutate") | nindent 4 }}
    failurePolicy: Ignore
    namespaceSelector:
      matchExpressions:
        - {{ include "podrank.notExcluded" . }}
    matchConditions:
      - name: changes-a-rank-that-podrank-gave
        expression: >-
          (object.spec.?priorityClassName != oldObject.spec.?priorityClassName ||
          object.spec.?priority != oldObject.spec.?priority ||
          object.spec.?preemptionPolicy != oldObject.spec.?preemptionPolicy) &&
          (has(oldObject.metadata.annotations) && 'podrank.io/reason' in oldObject.metadata.annotations ||
          {{- include "podrank.namesManagedClass" "oldObject" | nindent 10 }})
