"""An admission policy that refuses one pod's eviction, as nothing in podrank's cache could foretell."""

from sandbox.kube import ApiError
from sandbox.waiting import wait_for

API = "admissionregistration.k8s.io/v1"


def refuse_evictions(kube, pod, *, dry_runs=True):
    """Returns the binding, which can be deleted to let the pod go."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    rule = {"apiGroups": [""], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    passes = f"request.namespace != '{namespace}' || request.name != '{name}'"
    if not dry_runs:
        passes += " || (request.dryRun && request.userInfo.username != 'probe')"
    metadata = {"name": f"keep-{namespace}-{name}"}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": passes}]}
    binding = {"policyName": metadata["name"], "validationActions": ["Deny"]}
    kube.create(
        {"apiVersion": API, "kind": "ValidatingAdmissionPolicy", "metadata": metadata, "spec": policy}
    )
    created = kube.create(
        {"apiVersion": API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": binding}
    )

    def is_refused():
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            kube.as_user("probe").call("POST", f"{kube.path(pod)}/eviction?dryRun=All", eviction)
        except ApiError:
            return True
        return False

    wait_for(is_refused, "the policy to take effect")
    return created
