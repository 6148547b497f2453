"""The manifests of deploy/kubernetes, and the pods that Kubernetes' controllers would make of them."""

from pathlib import Path

import yaml

DIRECTORY = Path(__file__).parents[2] / "deploy" / "kubernetes"
FILES = sorted(DIRECTORY.iterdir())


def pods_of(text):
    manifest = yaml.safe_load(text)
    name, spec = manifest["metadata"]["name"], manifest["spec"]
    spec = spec["jobTemplate"]["spec"] if manifest["kind"] == "CronJob" else spec
    for index in range(spec.get("replicas", spec.get("completions", 1))):
        metadata = {"name": f"{name}-{index}" if manifest["kind"] == "StatefulSet" else f"{name}-{index}-x7k2p"}
        if spec.get("completionMode") == "Indexed":
            metadata["annotations"] = {"batch.kubernetes.io/job-completion-index": str(index)}
        claims = [
            {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{name}-{index}"}}
            for claim in (each["metadata"]["name"] for each in spec.get("volumeClaimTemplates", ()))
        ]
        pod = spec["template"]["spec"]
        pod = pod | {"volumes": [*claims, *pod.get("volumes", ())]}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod}
