# Every right that the chart can grant. Made from webhook/cli/rights.py by `make manifests`.
rules:
- server: serve
  why: rank pods
  apiGroup: ''
  resources: [namespaces, resourcequotas]
  verbs: [list, watch]
- server: serve
  why: rank pods
  apiGroup: scheduling.k8s.io
  resources: [priorityclasses]
  verbs: [list, watch]
- server: serve
  why: rank a pod whose namespace is brand new
  apiGroup: ''
  resources: [namespaces]
  verbs: [get]
- server: serve
  why: make the managed classes
  apiGroup: scheduling.k8s.io
  resources: [priorityclasses]
  verbs: [get, create]
- server: serve
  why: copy a class's annotations to them
  apiGroup: scheduling.k8s.io
  resources: [priorityclasses]
  verbs: [patch]
- server: serve
  why: give a pod the rank of its PodGroup
  apiGroup: scheduling.k8s.io
  resources: [podgroups]
  verbs: [get]
- server: serve
  why: keep caBundle
  apiGroup: admissionregistration.k8s.io
  resources: [mutatingwebhookconfigurations]
  verbs: [get, patch]
  resourceName: podrank
  when: [ownCertificates]
- server: serve
  why: renew the certificates
  apiGroup: ''
  resources: [secrets]
  verbs: [get, patch]
  resourceName: podrank-certs
  ownNamespaceOnly: true
  when: [ownCertificates]
- server: serve
  why: make that Secret; RBAC cannot limit create to one name
  apiGroup: ''
  resources: [secrets]
  verbs: [create]
  ownNamespaceOnly: true
  when: [ownCertificates]
- server: decide
  why: plan preemptions
  apiGroup: ''
  resources: [namespaces, resourcequotas, nodes, pods]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.k8s.io
  resources: [priorityclasses]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: policy
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.koordinator.sh
  resources: [reservations]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.volcano.sh
  resources: [podgroups]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.incubator.k8s.io
  resources: [podgroups]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.sigs.dev
  resources: [podgroups]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.x-k8s.io
  resources: [podgroups]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.sigs.k8s.io
  resources: [podgroups]
  verbs: [list, watch]
- server: decide
  why: plan preemptions
  apiGroup: scheduling.k8s.io
  resources: [podgroups]
  verbs: [list, watch]
  optional: true
- server: decide
  why: plan preemptions
  apiGroup: ''
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [list, watch]
  optional: true
- server: decide
  why: plan preemptions
  apiGroup: storage.k8s.io
  resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
  verbs: [list, watch]
  optional: true
- server: decide
  why: plan preemptions
  apiGroup: resource.k8s.io
  resources: [resourceclaims, deviceclasses]
  verbs: [list, watch]
  optional: true
- server: decide
  why: tell owners what happened
  apiGroup: ''
  resources: [events]
  verbs: [create, patch]
- server: decide
  why: serve the certificate
  apiGroup: ''
  resources: [secrets]
  verbs: [get]
  resourceName: podrank-certs
  ownNamespaceOnly: true
  when: [ownCertificates]
- server: decide
  why: elect a leader
  apiGroup: coordination.k8s.io
  resources: [leases]
  verbs: [get, patch]
  resourceName: podrank-reservations
  ownNamespaceOnly: true
- server: decide
  why: make that Lease; RBAC cannot limit create to one name
  apiGroup: coordination.k8s.io
  resources: [leases]
  verbs: [create]
  ownNamespaceOnly: true
- server: decide
  why: evict victims
  apiGroup: ''
  resources: [pods/eviction]
  verbs: [create]
  when: [preemptFor, reservationsEvict]
- server: decide
  why: set and clear nominations, and mark victims
  apiGroup: ''
  resources: [pods/status]
  verbs: [patch]
  when: [preemptFor, reservationsEvict, extender]
- server: decide
  why: confirm victims; delete where eviction cannot
  apiGroup: ''
  resources: [pods]
  verbs: [get, delete]
  when: [preemptFor, reservationsEvict]
- server: decide
  why: mark Reservations
  apiGroup: scheduling.koordinator.sh
  resources: [reservations]
  verbs: [patch]
  when: [reservationsLabel, reservationsEvict]
- server: decide
  why: preempt Reservations
  apiGroup: scheduling.koordinator.sh
  resources: [reservations]
  verbs: [delete]
  when: [reservationsEvict]
- server: decide
  why: hold a node with a taint, and release it
  apiGroup: ''
  resources: [nodes]
  verbs: [get, patch]
  when: [reservationsEvict, reservationsEvictBefore]
