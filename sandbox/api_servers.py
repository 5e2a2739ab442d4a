"""A second API server on a control plane's etcd, a load balancer before both, and faults for them."""

import ssl
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Self, cast
from urllib.parse import urlsplit

from sandbox.control_plane import ControlPlane
from sandbox.http import Http
from sandbox.process import LOOPBACK, Process, free_port
from sandbox.proxy import Proxy

FAULTS = ("etcd cut", "etcd stall", "client cut", "client stall", "restart")


class TwoApiServers:
    """A context manager. The control plane's own server stays healthy, so that a test can see the truth.

    Give podrank `balancer.port` or `kubeconfig`. New connections go to each server in turn.
    """

    second: Process
    etcd_link: Proxy
    """Between the second server and etcd."""
    balancer: Proxy

    def __init__(self, control_plane: ControlPlane) -> None:
        self._control_plane = control_plane
        self._cleanup = ExitStack()
        self.second_port = free_port()

    def __enter__(self) -> Self:
        plane = self._control_plane
        with ExitStack() as self._cleanup:
            self.etcd_link = self._cleanup.enter_context(Proxy(urlsplit(plane.etcd_url).port or 0))
            self.balancer = self._cleanup.enter_context(Proxy(self.second_port, plane.port))
            self.kubeconfig = plane.write_kubeconfig("balanced", server=self.balancer.url)
            self._start_second()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextmanager
    def fault(self, name: str) -> Iterator[None]:
        """One of FAULTS, which lasts as long as the block. A restart makes the watches list again."""
        link = self.etcd_link if name.startswith("etcd") else self.balancer
        match name:
            case "etcd cut" | "client cut":
                link.refusing = True
                link.cut()
            case "etcd stall" | "client stall":
                link.paused = True
            case "restart":
                self.second.kill()
            case _:
                raise ValueError(f"{name} is not one of {FAULTS}")
        try:
            yield
        finally:
            link.refusing = link.paused = False
            if name == "restart":
                self._start_second()

    def _start_second(self) -> None:
        plane = self._control_plane
        own = {
            "--etcd-servers": self.etcd_link.url.replace("https:", "http:"),
            "--secure-port": self.second_port,
        }
        first = cast(list[str], plane.api_server.popen.args)
        command = [each for each in first if each.partition("=")[0] not in own]
        command += [f"{flag}={value}" for flag, value in own.items()]
        self.second = self._cleanup.enter_context(Process(command, plane.directory / "kube-apiserver-2.log"))
        url, tls = f"https://{LOOPBACK}:{self.second_port}", ssl.create_default_context(cafile=plane.ca_file)
        with closing(Http(url, tls, {"Authorization": f"Bearer {plane.tokens['admin']}"})) as http:
            self.second.wait_until(lambda: http.get("/readyz").status == 200)
