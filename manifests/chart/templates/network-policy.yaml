{{- if .Values.networkPolicy.enabled }}
{{- $from := .Values.networkPolicy }}
{{- $rules := list (list $from.webhookFrom "webhook") (list $from.decideFrom "decide") (list $from.metricsFrom "webhook-probes" "decide-probes") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "podrank.metadata" (list . "podrank") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "podrank.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- range $rules }}
    - ports:
        {{- range rest . }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
      {{- with first . }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
