{{- $labels := merge (include "podrank.labels" . | fromYaml) .Values.monitoring.labels }}
{{- $metadata := dict "name" "podrank" "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  # Each Service becomes a job of its name: podrank and podrank-decide.
  selector:
    matchLabels:
      {{- include "podrank.labels" . | nindent 6 }}
  endpoints:
    - {port: metrics, path: /metrics, interval: 30s}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (dict "name" "podrank-dashboard" "labels" (dict "grafana_dashboard" "1")) $metadata | toYaml | nindent 2 }}
data:
  podrank.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
