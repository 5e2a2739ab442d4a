# Every key is optional. `podrank policy check` reads this file as the servers do.
mode: Enforce

preemptionPolicy:
  default: Never # a pod may still ask to preempt, with a label

rules: # the first whose selector matches a namespace applies
  - name: dev
    namespaceSelector:
      matchLabels: {env: dev}
    defaultClass: koord-batch
    maxPriority: 5999
    onExcess: Lower
    allowPreemption: false
    allowProtection: false

  - name: tenants
    allowedClasses: [koord-prod, koord-mid, koord-batch, koord-free, business-critical, training-high]
