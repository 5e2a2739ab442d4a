{{- range $name, $component := include "podrank.deployments" . | fromJson }}
{{- $webhook := eq $component "webhook" }}
{{- $decides := and $.Values.decide.enabled (ne $webhook $.Values.decide.separate) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "podrank.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if not (and $webhook $.Values.webhook.autoscaling.enabled) }}
  replicas: {{ int (index $.Values $component).replicas }}
  {{- end }}
  # Time for a new pod's sidecar to fill its cache before an old pod goes.
  minReadySeconds: {{ if $decides }}20{{ else }}5{{ end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "podrank.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "podrank.selector" $component | fromYaml) $.Values.podLabels | toYaml | nindent 8 }}
      {{- with $.Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with $.Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      # The delay, as long again for idle connections, and time for the last replies.
      terminationGracePeriodSeconds: {{ add (mul 2 $.Values.shutdownDelaySeconds) 15 }}
      enableServiceLinks: false
      {{- if $.Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- range $key, $value := dict "imagePullSecrets" $.Values.image.pullSecrets "securityContext" $.Values.podSecurityContext "nodeSelector" $.Values.nodeSelector "tolerations" $.Values.tolerations "affinity" $.Values.affinity }}
      {{- with $value }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "podrank.selector" $component | nindent 14 }}
        {{- end }}
      containers:
        {{- if $webhook }}
        - {{ include "podrank.webhookContainer" $ | indent 10 | trim }}
        {{- end }}
        {{- if $decides }}
        - {{ include "podrank.decideContainer" $ | indent 10 | trim }}
        {{- end }}
      volumes:
        - name: policy
          configMap: {name: podrank-policy}
        # In memory, since the TLS key passes through it.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- if $.Values.certManager.enabled }}
        - name: certs
          secret: {secretName: podrank-tls}
        {{- end }}
        {{- if and $decides $.Values.decide.tokenSecret }}
        - name: token
          secret:
            secretName: {{ $.Values.decide.tokenSecret | quote }}
            items: [{key: token, path: token}]
        {{- end }}
{{- end }}
