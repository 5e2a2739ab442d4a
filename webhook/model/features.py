"""The features that a node must declare before kube-scheduler puts a pod on it."""

from webhook.model.meta import Wire, decode_part
from webhook.model.pod_json import PodSpec


class RestartRule(Wire):
    action: str = ""


class Mount(Wire):
    bind_mount_options: tuple[str, ...] | None = None


def needed_features(spec: PodSpec) -> tuple[str, ...]:
    rules: list[RestartRule] = []
    mounts: list[Mount] = []
    for container in (*(spec.containers or ()), *(spec.init_containers or ())):
        rules += decode_part("restartPolicyRules", container.restart_policy_rules, list[RestartRule]) or ()
        mounts += decode_part("volumeMounts", container.volume_mounts, list[Mount]) or ()
    needs = {
        "RestartAllContainersOnContainerExits": any(rule.action == "RestartAllContainers" for rule in rules),
        "UserNamespacesHostNetworkSupport": spec.host_network and spec.host_users is False,
        "VolumeBindMountOptions": any(mount.bind_mount_options for mount in mounts),
    }
    return tuple(feature for feature, needed in needs.items() if needed)
