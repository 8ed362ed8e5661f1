"""A helm that records its arguments and values. The bed has a Karpenter of its own, which lacks only a pod."""

from account.cluster import GROUP_LABEL
from bed.aws.call import tag_dict
from bed.kube.api import PODS
from surroundings import KARPENTER


class Helm:
    def __init__(self, bed, directory):
        self.path, self.record = directory / "helm", directory / "helm.run"
        self.path.write_text('#!/bin/sh\n{ echo "$@"; cat; } > "$0.run"\n')
        self.path.chmod(0o755)
        self._bed, self._has_pod = bed, False

    def tick(self):
        if self._has_pod or not self.record.exists():
            return
        # On no node that is drained, since nothing would stop it there.
        spec = {"nodeName": "elsewhere", "containers": [{"name": "controller", "image": "example.invalid/karpenter"}]}
        self._bed.api.create(PODS, {"metadata": {"name": "karpenter", "labels": KARPENTER}, "spec": spec})
        # Nothing moves the pod, so its address is that of an instance that no step replaces.
        (host,) = (one for one in self._bed.cloud.instances() if tag_dict(one["Tags"]).get(GROUP_LABEL) == "spot")
        address = host["PrivateIpAddress"]
        status = {"phase": "Running", "hostIP": address, "podIP": address}
        self._bed.api.patch(f"{PODS}/karpenter/status", {"status": status})
        self._has_pod = True
