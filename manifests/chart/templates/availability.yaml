{{- range $name, $component := include "podrank.deployments" . | fromJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "podrank.metadata" (list $ $name) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "podrank.selector" $component | nindent 6 }}
{{- end }}
{{- if and .Values.priorityClassQuota .Values.priorityClassName }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "podrank.metadata" (list . "podrank-critical-pods") | nindent 2 }}
spec:
  # GKE needs the quota to exist; the number is not meant to bind.
  hard: {pods: "500"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
{{- if .Values.webhook.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "podrank.metadata" (list . "podrank") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: podrank}
  minReplicas: {{ int .Values.webhook.replicas }}
  maxReplicas: {{ int .Values.webhook.autoscaling.maxReplicas }}
  metrics:
    # The sidecar's work grows with the cluster, and more replicas would not lessen it.
    - type: ContainerResource
      containerResource:
        container: webhook
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .Values.webhook.autoscaling.targetCPUUtilization }}}
{{- end }}
