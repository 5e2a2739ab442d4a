# Where the webhook does not rank, naming a managed class would slip past a quota on its base class.
# The dry runs of `preview` and `doctor` may, to find other policies that refuse these names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "podrank.clusterMetadata" "podrank-managed-classes" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
    - expression: >-
        !({{ include "podrank.namesManagedClass" "object" | indent 8 | trim }}) ||
        request.dryRun && has(object.metadata.labels) && 'podrank.io/probe' in object.metadata.labels
      reason: Forbidden
      messageExpression: >-
        'PriorityClass ' + object.spec.priorityClassName + ' is managed by podrank, which does not rank pods in ' +
        'this namespace; name an ordinary class, and remove spec.priority and spec.preemptionPolicy'
---
# Selectors, unlike a condition, cost the pods of opted-in namespaces nothing. They have no "or", hence two.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "podrank.clusterMetadata" "podrank-managed-classes" | nindent 2 }}
spec:
  policyName: podrank-managed-classes
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: podrank.io/enabled, operator: NotIn, values: ["true"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "podrank.clusterMetadata" "podrank-managed-classes-excluded" | nindent 2 }}
spec:
  policyName: podrank-managed-classes
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "podrank.excludedNamespaces" . }}}
---
# The webhook removes this label as it writes Never. A pod that still bears it would be stored as preempting.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "podrank.clusterMetadata" "podrank-pending-policy" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: podrank.io/pending-policy, operator: Exists}
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        podrank could not give this pod preemptionPolicy Never; set no label podrank.io/pending-policy, and add
        the managed class to the ResourceQuota that the warning names
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "podrank.clusterMetadata" "podrank-pending-policy" | nindent 2 }}
spec:
  policyName: podrank-pending-policy
  validationActions: [Deny]
