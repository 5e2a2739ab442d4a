apiVersion: v1
kind: Service
metadata:
  {{- include "podrank.metadata" (list . "podrank") | nindent 2 }}
spec:
  selector:
    {{- include "podrank.selector" "webhook" | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.servicePort }}, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: webhook-probes}
{{- if .Values.decide.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "podrank.metadata" (list . "podrank-decide") | nindent 2 }}
spec:
  {{- with .Values.decide.clusterIP }}
  clusterIP: {{ . | quote }}
  {{- end }}
  # Promised victims are remembered by one replica, so a scheduler must keep to it.
  sessionAffinity: ClientIP
  selector:
    {{- include "podrank.selector" (ternary "decide" "webhook" .Values.decide.separate) | nindent 4 }}
  ports:
    - {name: https, port: {{ int .Values.servicePort }}, targetPort: decide}
    - {name: metrics, port: 8080, targetPort: decide-probes}
{{- end }}
