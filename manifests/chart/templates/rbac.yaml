{{- /* Takes (list $ KIND NAME ACCOUNT), where KIND is Role or ClusterRole. */}}
{{- define "podrank.binding" -}}
{{- $root := index . 0 }}{{ $kind := index . 1 }}{{ $name := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- if eq $kind "Role" }}
  {{- include "podrank.metadata" (list $root $name) | nindent 2 }}
  {{- else }}
  {{- include "podrank.clusterMetadata" $name | nindent 2 }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{- $ownCertificates := not .Values.certManager.enabled }}
{{- range $name, $_ := include "podrank.deployments" . | fromJson }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "podrank.metadata" (list $ $name) | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "podrank.clusterMetadata" "podrank" | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch, create]
  {{- if $ownCertificates }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [podrank]
    verbs: [get, patch]
  {{- end }}
---
{{ include "podrank.binding" (list . "ClusterRole" "podrank" "podrank") }}
{{- if $ownCertificates }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podrank.metadata" (list . "podrank") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podrank-certs]
    verbs: [get, patch]
  # RBAC cannot limit `create` to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
{{ include "podrank.binding" (list . "Role" "podrank" "podrank") }}
{{- end }}

{{- if .Values.decide.enabled }}
{{- $account := ternary "podrank-decide" "podrank" .Values.decide.separate }}
{{- $action := dig "reservations" "action" "Report" (.Values.policy | default dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "podrank.clusterMetadata" "podrank-decide" | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, resourcequotas, pods, nodes]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups:
      - scheduling.volcano.sh
      - scheduling.incubator.k8s.io
      - scheduling.sigs.dev
      - scheduling.x-k8s.io
      - scheduling.sigs.k8s.io
      - scheduling.k8s.io
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations]
    verbs: [list, watch{{ if ne $action "Report" }}, patch{{ end }}{{ if eq $action "Evict" }}, delete{{ end }}]
  {{- if eq $action "Evict" }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
{{ include "podrank.binding" (list . "ClusterRole" "podrank-decide" $account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "podrank.metadata" (list . "podrank-decide") | nindent 2 }}
rules:
  {{- if $ownCertificates }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podrank-certs]
    verbs: [get]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podrank-reservations]
    verbs: [get, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
{{ include "podrank.binding" (list . "Role" "podrank-decide" $account) }}
{{- end }}
