# podrank's default policy in CEL, for pods that name no class. It leaves out named classes,
# namespace rules and quotas, so the API server has less to decide than podrank has.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: rank
spec:
  failurePolicy: Fail
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: cel}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  variables:
    - name: tiers
      expression: "{'koord-prod': 9500, 'koord-mid': 7500, 'koord-batch': 5500, 'koord-free': 3500}"
    - name: label
      expression: object.metadata.?labels['koordinator.sh/priority-class'].orValue('')
    - name: tier
      expression: >-
        variables.label in variables.tiers ? variables.label
        : object.spec.containers.exists(c, has(c.resources.requests)) ? 'koord-prod' : 'koord-batch'
    - name: preempts
      expression: >-
        object.metadata.?labels['scheduling.koordinator.sh/preemption-policy'].orValue('')
        == 'PreemptLowerPriority'
    - name: policy
      expression: "variables.preempts ? 'PreemptLowerPriority' : 'Never'"
    - name: reason
      expression: variables.tier + '; ' + variables.policy
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(object.spec.priorityClassName) ? [] : [
            has(object.metadata.annotations)
              ? JSONPatch{op: 'add', path: '/metadata/annotations/podrank.io~1reason', value: variables.reason}
              : JSONPatch{op: 'add', path: '/metadata/annotations', value: {'podrank.io/reason': variables.reason}},
            JSONPatch{op: 'add', path: '/spec/preemptionPolicy', value: variables.policy},
            JSONPatch{op: 'add', path: '/spec/priority', value: variables.tiers[variables.tier]},
            JSONPatch{op: 'add', path: '/spec/priorityClassName', value: 'podrank.' + variables.tier + '.'
              + string(variables.tiers[variables.tier]) + (variables.preempts ? '.preempt' : '.never')}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: rank
spec:
  policyName: rank
