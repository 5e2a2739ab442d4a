{{/* What both containers share. Takes (list $ VALUES NAME), where VALUES is .Values.webhook or .Values.decide. */}}
{{- define "podrank.container" -}}
{{- $root := index . 0 }}{{ $own := index . 1 }}{{ $name := index . 2 }}{{ $image := $root.Values.image -}}
name: {{ $name }}
{{- if $image.digest }}
image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ $image.pullPolicy }}
ports:
  - {name: {{ $name }}, containerPort: {{ int $own.port }}}
  - {name: {{ $name }}-probes, containerPort: {{ int $own.probePort }}}
{{- with $root.Values.extraEnv }}
env:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- /* A pod is unready while any container restarts, so a sidecar in the webhook's pod is never probed. */}}
{{- if or (eq $name "webhook") $root.Values.decide.separate }}
startupProbe:
  httpGet: {path: /healthz, port: {{ $name }}-probes}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: {{ $name }}-probes}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}
resources:
  {{- toYaml $own.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* Takes (list $ VALUES). */}}
{{- define "podrank.arguments" -}}
{{- $root := index . 0 }}{{ $own := index . 1 -}}
- --policy=/etc/podrank/policy/policy.yaml
- --listen=:{{ int $own.port }}
- --probe-listen=:{{ int $own.probePort }}
- --namespace={{ $root.Release.Namespace }}
- --shutdown-delay={{ int $root.Values.shutdownDelaySeconds }}
- --log-level={{ $root.Values.logLevel }}
{{- if $root.Values.decide.enabled }}
{{- range $root.Values.decide.preemptFor }}
- --preempt-for={{ . }}
{{- end }}
{{- end }}
{{- if $root.Values.certManager.enabled }}
- --cert-dir=/etc/podrank/certs
{{- else }}
- --cert-secret=podrank-certs
{{- end }}
{{- end }}

{{- define "podrank.mounts" -}}
- {name: policy, mountPath: /etc/podrank/policy, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if .Values.certManager.enabled }}
- {name: certs, mountPath: /etc/podrank/certs, readOnly: true}
{{- end }}
{{- end }}

{{- define "podrank.webhookContainer" -}}
{{ include "podrank.container" (list . .Values.webhook "webhook") }}
args:
  - serve
  {{- include "podrank.arguments" (list . .Values.webhook) | nindent 2 }}
  {{- if not .Values.certManager.enabled }}
  - --cert-name=podrank.{{ .Release.Namespace }}.svc
  - --cert-name=podrank-decide.{{ .Release.Namespace }}.svc
  - --webhook-configuration=podrank
  {{- end }}
readinessProbe:
  httpGet: {path: /readyz, port: webhook-probes}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 5
volumeMounts:
  {{- include "podrank.mounts" . | nindent 2 }}
{{- end }}

{{/* No readiness probe: with a stale cache it still answers the extender for system pods. */}}
{{- define "podrank.decideContainer" -}}
{{ include "podrank.container" (list . .Values.decide "decide") }}
args:
  - decide
  {{- include "podrank.arguments" (list . .Values.decide) | nindent 2 }}
  {{- range .Values.decide.clientNames }}
  - {{ printf "--client-name=%s" . | quote }}
  {{- end }}
  {{- if and .Values.decide.clientNames .Values.certManager.enabled }}
  - --client-ca=/etc/podrank/certs/ca.crt
  {{- end }}
  {{- if .Values.decide.tokenSecret }}
  - --token-file=/etc/podrank/token/token
  {{- end }}
volumeMounts:
  {{- include "podrank.mounts" . | nindent 2 }}
  {{- if .Values.decide.tokenSecret }}
  - {name: token, mountPath: /etc/podrank/token, readOnly: true}
  {{- end }}
{{- end }}
