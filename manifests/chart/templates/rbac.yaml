{{- $action := dig "reservations" "action" "Report" (.Values.policy | default dict) }}
{{- $installed := lookup "v1" "ConfigMap" .Release.Namespace "podrank-policy" | dig "data" "policy.yaml" "" | fromYaml }}
{{- $features := dict
  "ownCertificates" (not .Values.certManager.enabled)
  "preemptFor" (not (empty .Values.decide.preemptFor))
  "extender" (not (empty .Values.decide.clientNames))
  "reservationsEvictBefore" (eq (dig "action" "" ($installed.reservations | default dict)) "Evict")
  "reservationsLabel" (eq $action "Label")
  "reservationsEvict" (eq $action "Evict") }}
{{- $roles := dict "podrank" "serve" }}
{{- if .Values.decide.enabled }}{{ $_ := set $roles "podrank-decide" "decide" }}{{ end }}

{{- range $name, $_ := include "podrank.deployments" . | fromJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podrank.metadata" (list $ $name) | nindent 2 }}
{{- end }}

{{- range $name, $server := $roles }}
{{- range $kind := list "ClusterRole" "Role" }}
{{- $namespaced := eq $kind "Role" }}
{{- $rules := list }}
{{- range ($.Files.Get "files/rights.yaml" | fromYaml).rules }}
  {{- $wanted := not .when }}
  {{- range .when }}{{ $wanted = or $wanted (get $features .) }}{{ end }}
  {{- if and $wanted (eq .server $server) (eq (not .ownNamespaceOnly) (not $namespaced)) }}
    {{- $rules = append $rules . }}
  {{- end }}
{{- end }}
{{- if $rules }}
{{- $metadata := ternary (include "podrank.metadata" (list $ $name)) (include "podrank.clusterMetadata" $name) $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- range $rules }}
  - apiGroups: [{{ .apiGroup | quote }}]  # to {{ .why }}
    resources: [{{ join ", " .resources }}]
    {{- with .resourceName }}
    resourceNames: [{{ . }}]
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ ternary $name "podrank" $.Values.decide.separate }}, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- end }}
{{- end }}
