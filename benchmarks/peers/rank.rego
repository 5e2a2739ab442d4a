# podrank's default policy, for pods that name no class. It leaves out named classes,
# namespace rules and quotas, so OPA has less to decide than podrank has.
package system

tiers := {"koord-prod": 9500, "koord-mid": 7500, "koord-batch": 5500, "koord-free": 3500}

suffixes := {"Never": "never", "PreemptLowerPriority": "preempt"}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": response,
}

response := {
	"uid": input.request.uid,
	"allowed": true,
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal(patch)),
} if {
	input.request.operation == "CREATE"
	not input.request.object.spec.priorityClassName
} else := {"uid": input.request.uid, "allowed": true}

patch := [
	annotate(concat("; ", [tier, policy])),
	{"op": "add", "path": "/spec/preemptionPolicy", "value": policy},
	{"op": "add", "path": "/spec/priority", "value": tiers[tier]},
	{"op": "add", "path": "/spec/priorityClassName", "value": class},
]

class := sprintf("podrank.%s.%d.%s", [tier, tiers[tier], suffixes[policy]])

tier := label if {
	label := input.request.object.metadata.labels["koordinator.sh/priority-class"]
	tiers[label]
} else := "koord-prod" if {
	some container in input.request.object.spec.containers
	some name in ["cpu", "memory"]
	container.resources[_][name]
} else := "koord-batch"

policy := label if {
	label := input.request.object.metadata.labels["scheduling.koordinator.sh/preemption-policy"]
	suffixes[label]
} else := "Never"

annotate(reason) := {"op": "add", "path": "/metadata/annotations/podrank.io~1reason", "value": reason} if {
	input.request.object.metadata.annotations
} else := {"op": "add", "path": "/metadata/annotations", "value": {"podrank.io/reason": reason}}
