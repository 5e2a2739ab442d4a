{{/* Names are fixed: managed classes are cluster-wide, so a cluster has one podrank. */}}

{{- define "podrank.labels" -}}
app.kubernetes.io/name: podrank
{{- end }}

{{/* Takes a component: webhook or decide. */}}
{{- define "podrank.selector" -}}
app.kubernetes.io/name: podrank
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "podrank.metadata" -}}
name: {{ index . 1 }}
namespace: {{ (index . 0).Release.Namespace | quote }}
labels:
  {{- include "podrank.labels" . | nindent 2 }}
{{- end }}

{{/* Takes a name. */}}
{{- define "podrank.clusterMetadata" -}}
name: {{ . }}
labels:
  {{- include "podrank.labels" . | nindent 2 }}
{{- end }}

{{/* The Deployments, as a JSON object from name to component. Each has a ServiceAccount of its name. */}}
{{- define "podrank.deployments" -}}
{"podrank": "webhook"{{ if and .Values.decide.enabled .Values.decide.separate }}, "podrank-decide": "decide"{{ end }}}
{{- end }}

{{/* The namespaces that the webhook never sees, as a JSON list. */}}
{{- define "podrank.excludedNamespaces" -}}
{{ list "kube-system" .Release.Namespace | uniq | toJson }}
{{- end }}
