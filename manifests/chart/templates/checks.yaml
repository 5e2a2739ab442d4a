{{- /* Combinations that the values schema cannot express. Renders nothing. */}}
{{- $webhook := .Values.webhook }}{{ $decide := .Values.decide }}
{{- $ports := list (int $webhook.port) (int $webhook.probePort) }}
{{- if $decide.enabled }}
  {{- $ports = concat $ports (list (int $decide.port) (int $decide.probePort)) }}
  {{- if not (or $decide.clientNames $decide.tokenSecret) }}
    {{- fail "the sidecar would have no callers: set decide.clientNames or decide.tokenSecret, or decide.enabled=false" }}
  {{- end }}
{{- end }}
{{- if ne (len $ports) (len (uniq $ports)) }}
  {{- fail "webhook.port, webhook.probePort, decide.port and decide.probePort must all differ" }}
{{- end }}
{{- if eq (int .Values.servicePort) 8080 }}
  {{- fail "servicePort cannot be 8080, which is the Services' metrics port" }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 $ports) }}
  {{- fail "with hostNetwork, port 10250 is the kubelet's: set webhook.port to a free one, such as 10260" }}
{{- end }}
{{- if and $webhook.autoscaling.enabled (lt (int $webhook.autoscaling.maxReplicas) (int $webhook.replicas)) }}
  {{- fail "webhook.autoscaling.maxReplicas must be at least webhook.replicas" }}
{{- end }}
