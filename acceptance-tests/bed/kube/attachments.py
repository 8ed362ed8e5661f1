"""Pods' volumes: a stand-in for the attach-detach controller and a CSI driver."""

from collections import Counter
from collections.abc import Collection

from bed.kube.api import VOLUME_ATTACHMENTS, Api, racing

CLAIMS = "/api/v1/namespaces/default/persistentvolumeclaims"


class Attachments:
    """Each VolumeAttachment has the name of its pod."""

    def __init__(self, api: Api) -> None:
        # Those whose instance ended before they had gone.
        self.torn: list[str] = []
        self._nodes: dict[str, str] = {}
        self._unused: Counter[str] = Counter()
        self._api = api

    def attach(self, pod: str, node: str, claim: str) -> None:
        volume = f"pvc-{claim}"
        if not self._api.get(f"{CLAIMS}/{claim}"):
            spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            self._api.create(CLAIMS, {"metadata": {"name": claim}, "spec": spec | {"volumeName": volume}})
            self._api.patch(f"{CLAIMS}/{claim}/status", {"status": {"phase": "Bound"}})
        spec = {"attacher": "ebs.csi.aws.com", "nodeName": node, "source": {"persistentVolumeName": volume}}
        self._api.create(VOLUME_ATTACHMENTS, {"metadata": {"name": pod}, "spec": spec})
        self._api.patch(f"{VOLUME_ATTACHMENTS}/{pod}/status", {"status": {"attached": True}})
        self._nodes[pod] = node

    def names(self) -> list[str]:
        return list(self._nodes)

    def follow(self, name: str, pods: Collection[str], live: Collection[str], detach_ticks: int | None) -> None:
        if self._nodes[name] not in live:
            self.torn.append(name)
            self._detach(name)
        elif name not in pods:
            self._unused[name] += 1
            if detach_ticks is not None and self._unused[name] > detach_ticks:
                self._detach(name)

    def _detach(self, name: str) -> None:
        del self._nodes[name], self._unused[name]
        with racing():
            self._api.delete(f"{VOLUME_ATTACHMENTS}/{name}")
