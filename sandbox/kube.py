"""A small Kubernetes client that works on plain manifests."""

from __future__ import annotations

import builtins
import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlencode

from sandbox.http import Http, Reply
from sandbox.objects import Manifest, ref, running_status
from sandbox.waiting import wait_for


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


class Stored(dict[str, Any]):
    """An object as the API server returned it, with the warnings that came along."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.json())
        # Each header reads: 299 - "quoted text"
        self.warnings: list[str] = [
            json.loads(header.split(" ", 2)[2]) for header in reply.headers.get_all("Warning", [])
        ]


class Kube:
    """Thread-safe. A `target` is any manifest, or a `ref`: only its kind, name and namespace count."""

    def __init__(self, http: Http) -> None:
        self.http = http
        self._resources: dict[tuple[str, str], Manifest] = {}

    def create(self, manifest: Manifest, *, dry_run: bool = False) -> Stored:
        query = "?dryRun=All" if dry_run else ""
        return self.call("POST", self.collection_path(manifest) + query, manifest)

    def create_all(self, *manifests: Manifest) -> builtins.list[Stored]:
        return [self.create(manifest) for manifest in manifests]

    def apply(self, manifest: Manifest, *, manager: str = "sandbox", force: bool = False) -> Stored:
        """Server-side apply."""
        query = urlencode({"fieldManager": manager, "force": force})
        return self.call("PATCH", f"{self.path(manifest)}?{query}", manifest, "application/apply-patch+yaml")

    def get(self, target: Manifest) -> Stored:
        return self.call("GET", self.path(target))

    def find(self, target: Manifest) -> Stored | None:
        """Like `get`, but None if there is no such object."""
        try:
            return self.get(target)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def list(
        self, kind: str, namespace: str = "", *, api_version: str = "", labels: str = "", fields: str = ""
    ) -> builtins.list[Manifest]:
        """With no namespace, lists them all."""
        target = ref(kind, "", namespace, api_version=api_version)
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        items = self.call("GET", f"{self.collection_path(target, default_namespace='')}?{query}")["items"]
        return [{"apiVersion": target["apiVersion"], "kind": kind, **item} for item in items]

    def replace(self, manifest: Manifest) -> Stored:
        return self.call("PUT", self.path(manifest), manifest)

    def patch(self, target: Manifest, patch: Manifest | builtins.list[Manifest]) -> Stored:
        """A dict is a merge patch; a list is a JSON patch."""
        flavour = "merge" if isinstance(patch, dict) else "json"
        return self.call("PATCH", self.path(target), patch, f"application/{flavour}-patch+json")

    def patch_status(self, target: Manifest, status: Manifest) -> Stored:
        path = f"{self.path(target)}/status"
        return self.call("PATCH", path, {"status": status}, "application/merge-patch+json")

    def delete(self, target: Manifest, *, grace: int | None = None) -> None:
        """Does nothing if the object is already gone."""
        try:
            self.call("DELETE", self.path(target), {"gracePeriodSeconds": grace})
        except ApiError as error:
            if error.status != 404:
                raise

    def delete_all(self, kind: str, namespace: str = "", *, api_version: str = "") -> None:
        for item in self.list(kind, namespace, api_version=api_version):
            self.delete(item, grace=0)

    def create_with_status(self, manifest: Manifest) -> Stored:
        """The API server drops `status` on create for most kinds; this writes it afterwards."""
        stored = self.create(manifest)
        return self.patch_status(stored, manifest["status"]) if manifest.get("status") else stored

    def mark_running(self, pod: Manifest, *, ready: bool = True, since: str | None = None) -> Stored:
        """Reports what a kubelet would."""
        return self.patch_status(pod, running_status(ready=ready, since=since))

    def install_crds(self, crds: Iterable[Manifest]) -> None:
        """Returns once each kind is served."""
        for crd in [self.apply(crd) for crd in crds]:
            self._wait_until_served(crd["spec"])

    def as_user(self, name: str, group: str = "system:masters") -> Kube:
        """A client whose requests reach admission under another user's name."""
        headers = {**self.http.headers, "Impersonate-User": name, "Impersonate-Group": group}
        return Kube(Http(self.http.url, self.http.tls, headers))

    def call(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Stored:
        reply = self.http.request(method, path, body, {"Content-Type": content_type})
        if reply.status >= 400:
            is_status = reply.headers.get_content_type() == "application/json"
            raise ApiError(reply.status, reply.json().get("message", "") if is_status else reply.text)
        return Stored(reply)

    def path(self, target: Manifest) -> str:
        return f"{self.collection_path(target)}/{quote(target['metadata']['name'], safe='')}"

    def collection_path(self, target: Manifest, default_namespace: str = "default") -> str:
        version, kind = target["apiVersion"], target["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._resources:
            for resource in self.call("GET", root)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource
        if (resource := self._resources.get((version, kind))) is None:
            raise ApiError(404, f"{version} has no kind {kind}")
        namespace = target["metadata"].get("namespace") or default_namespace
        scope = f"/namespaces/{namespace}" if resource["namespaced"] and namespace else ""
        return f"{root}{scope}/{resource['name']}"

    def _wait_until_served(self, spec: Manifest) -> None:
        kind, version = spec["names"]["kind"], f"{spec['group']}/{spec['versions'][0]['name']}"
        wait_for(lambda: self.list(kind, api_version=version) is not None, kind, ignore=(ApiError,))
