{{- if .Values.certManager.enabled }}
{{- $issuer := .Values.certManager.issuerRef | default (dict "name" "podrank-ca") }}
{{- if not .Values.certManager.issuerRef }}
# A self-signed leaf would change caBundle at every renewal, so leaves come from a long-lived CA.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podrank.metadata" (list . "podrank-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podrank.metadata" (list . "podrank-ca") | nindent 2 }}
spec:
  secretName: podrank-ca
  isCA: true
  commonName: podrank-ca
  duration: 87600h
  # With the same key, a renewed CA still vouches for the leaves of the old one.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: podrank-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "podrank.metadata" (list . "podrank-ca") | nindent 2 }}
spec:
  ca: {secretName: podrank-ca}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podrank.metadata" (list . "podrank-tls") | nindent 2 }}
spec:
  secretName: podrank-tls
  dnsNames:
    - podrank.{{ .Release.Namespace }}.svc
    - podrank-decide.{{ .Release.Namespace }}.svc
  usages: [digital signature, server auth]
  duration: 720h
  renewBefore: 360h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- if and .Values.decide.enabled .Values.decide.clientNames }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "podrank.metadata" (list . "podrank-scheduler-client") | nindent 2 }}
spec:
  secretName: podrank-scheduler-client
  commonName: {{ first .Values.decide.clientNames | quote }}
  usages: [digital signature, client auth]
  duration: 8760h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- end }}
