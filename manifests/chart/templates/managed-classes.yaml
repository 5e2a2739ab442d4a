# Where the webhook does not look, naming a managed class would slip past a quota on its base class.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "podrank.clusterMetadata" "podrank-managed-classes" | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: names-a-managed-class
      expression: >-
        has(object.spec.priorityClassName) &&
        object.spec.priorityClassName.matches(r'^podrank\..+\.(minus)?[0-9]+\.(never|preempt)$')
  validations:
    - expression: >-
        !(request.namespace in {{ include "podrank.excludedNamespaces" . }}) &&
        has(namespaceObject.metadata.labels) &&
        'podrank.io/enabled' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['podrank.io/enabled'] == 'true'
      reason: Forbidden
      messageExpression: >-
        'PriorityClass ' + object.spec.priorityClassName + ' is managed by podrank, which does not rank pods in ' +
        'this namespace; name an ordinary class, and remove spec.priority and spec.preemptionPolicy'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "podrank.clusterMetadata" "podrank-managed-classes" | nindent 2 }}
spec:
  policyName: podrank-managed-classes
  validationActions: [Deny]
