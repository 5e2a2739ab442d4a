"""The volumes of a pod that bear on where it can run."""

from msgspec import field

from webhook.model.meta import Record, Wire, decode_part
from webhook.model.pod_json import PodSpec

CsiVolume = tuple[str, str]
"""A CSI driver, and its handle for one volume. A node can attach only so many of each driver's."""

EBS_DRIVER = "ebs.csi.aws.com"
GCE_DRIVER = "pd.csi.storage.gke.io"
AZURE_DRIVER = "disk.csi.azure.com"
CINDER_DRIVER = "cinder.csi.openstack.org"
PORTWORX_DRIVER = "pxd.portworx.com"


class DiskById(Wire):
    volume_id: str = field(default="", name="volumeID")


class GceDisk(Wire):
    pd_name: str = ""
    read_only: bool = False


class AzureDisk(Wire):
    disk_uri: str = field(default="", name="diskURI")


class InTreeSources(Wire):
    """The built-in disk types, of a pod or a PersistentVolume, that a CSI driver now attaches."""

    aws_elastic_block_store: DiskById | None = None
    gce_persistent_disk: GceDisk | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    portworx_volume: DiskById | None = None

    def migrated(self) -> CsiVolume | None:
        if self.aws_elastic_block_store:
            # It may be written as aws://zone/vol-123.
            return (EBS_DRIVER, self.aws_elastic_block_store.volume_id.rpartition("/")[2])
        if self.gce_persistent_disk:
            return (GCE_DRIVER, self.gce_persistent_disk.pd_name)
        if self.azure_disk:
            return (AZURE_DRIVER, self.azure_disk.disk_uri)
        if self.cinder:
            return (CINDER_DRIVER, self.cinder.volume_id)
        if self.portworx_volume:
            return (PORTWORX_DRIVER, self.portworx_volume.volume_id)
        return None


class ClaimSource(Wire):
    claim_name: str = ""


class EphemeralSource(Wire):
    pass


class IscsiSource(Wire):
    iqn: str = ""
    read_only: bool = False


class RbdSource(Wire):
    monitors: tuple[str, ...] | None = None
    pool: str = ""
    image: str = ""
    read_only: bool = False


class VolumeJson(InTreeSources):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    iscsi: IscsiSource | None = None
    rbd: RbdSource | None = None


class Disk(Record):
    """A disk named in the pod itself. Two pods on one node may share it only if both just read."""

    identity: tuple[str, ...]
    read_only: bool


class Volumes(Record):
    """What a pod mounts, apart from the volumes that go anywhere."""

    claims: tuple[str, ...] = ()
    ephemeral_claims: tuple[str, ...] = ()
    """The claims made for its generic ephemeral volumes, which it must own."""
    disks: tuple[Disk, ...] = ()
    migrated: tuple[CsiVolume, ...] = ()
    """Disks named in the pod itself that count towards a CSI driver's limit."""

    @property
    def all_claims(self) -> tuple[str, ...]:
        return self.claims + self.ephemeral_claims


def read_volumes(spec: PodSpec, pod_name: str) -> Volumes | None:
    """None for most pods, which have only volumes that go anywhere."""
    listed = decode_part("spec.volumes", spec.volumes, list[VolumeJson]) or ()
    volumes = [volume for volume in listed if volume != VolumeJson(name=volume.name)]
    if not volumes:
        return None
    return Volumes(
        claims=tuple(claim.claim_name for each in volumes if (claim := each.persistent_volume_claim)),
        ephemeral_claims=tuple(f"{pod_name}-{each.name}" for each in volumes if each.ephemeral),
        disks=tuple(disk for each in volumes for disk in _disks(each)),
        migrated=tuple(filter(None, map(VolumeJson.migrated, volumes))),
    )


def _disks(volume: VolumeJson) -> list[Disk]:
    if ebs := volume.aws_elastic_block_store:
        return [Disk(("awsElasticBlockStore", ebs.volume_id), read_only=False)]  # not even readers share one
    if gce := volume.gce_persistent_disk:
        return [Disk(("gcePersistentDisk", gce.pd_name), gce.read_only)]
    if iscsi := volume.iscsi:
        return [Disk(("iscsi", iscsi.iqn), iscsi.read_only)]
    if rbd := volume.rbd:
        # One monitor in common makes it the same Ceph cluster.
        pool = rbd.pool or "rbd"
        return [Disk(("rbd", monitor, pool, rbd.image), rbd.read_only) for monitor in rbd.monitors or ()]
    return []
