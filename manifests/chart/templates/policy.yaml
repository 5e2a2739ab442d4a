apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "podrank.metadata" (list . "podrank-policy") | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml (.Values.policy | default dict) | nindent 4 }}
