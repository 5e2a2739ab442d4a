apiVersion: v2
name: podrank
description: Pod priority and preemption rules for a stock Kubernetes cluster
type: application
version: 0.2.0
appVersion: "0.2.0"
# ValidatingAdmissionPolicy is stable from 1.30. The suffix admits versions such as 1.30.4-eks-a737599.
kubeVersion: ">=1.30.0-0"
