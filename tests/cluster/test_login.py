"""Credentials, impersonation and proxies, as the server on the other end sees them."""

import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from tests.support.watching import write_kubeconfig
from webhook.cluster.api import connect
from webhook.cluster.errors import ClusterError
from webhook.cluster.proxies import proxy_for

PROXY = "http://127.0.0.9:3128"
PLUGIN = f"""#!{sys.executable}
import json, os, sys
print("Open this link to sign in", file=sys.stderr)
print(json.dumps({{"status": {{"token": os.environ["TOKEN"]}}}}))
sys.exit(int(sys.argv[1]))
"""


@pytest.fixture
async def headers_sent(aiohttp_raw_server, tmp_path):
    async def echo(request):
        wanted = ("Impersonate", "Authorization")
        return web.json_response([each for each in request.headers.items() if each[0].startswith(wanted)])

    server = await aiohttp_raw_server(echo)

    async def call(user, **options):
        path = write_kubeconfig(tmp_path, {"server": f"http://{server.host}:{server.port}"}, "")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"users": [{"name": "a", "user": user}]}))
        async with connect(path, **options) as api:
            return [": ".join(each) for each in json.loads(await api.call("GET", "/"))]

    return call


async def test_a_kubeconfigs_impersonation_is_sent_whole(headers_sent):
    user = {"as": "ann", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": {"a.test/b": ["c"]}}

    assert await headers_sent(user) == [
        "Impersonate-User: ann",
        "Impersonate-Uid: 7",
        "Impersonate-Group: dev",
        "Impersonate-Group: ops",
        "Impersonate-Extra-a.test%2Fb: c",
    ]


async def test_a_flag_replaces_its_own_field(headers_sent):
    user = {"as": "ann", "as-groups": ["dev"]}

    assert await headers_sent(user, as_user="bob") == ["Impersonate-User: bob", "Impersonate-Group: dev"]
    assert await headers_sent(user, as_groups=["qa"]) == ["Impersonate-User: ann", "Impersonate-Group: qa"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"as_groups": ["dev"]}, "give --as"), ({"as_user": "ann\r\nHost: b"}, "control character")],
)
async def test_impersonation_that_cannot_be_sent_is_refused(headers_sent, options, cause):
    with pytest.raises(ClusterError, match=cause):
        await headers_sent({}, **options)


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "plugin").write_text(PLUGIN)
    (tmp_path / "plugin").chmod(0o700)
    settings = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "args": ["0"]}
    return lambda **more: {"exec": settings | {"env": [{"name": "TOKEN", "value": "hunter2"}]} | more}


async def test_a_plugins_prompt_is_seen_and_its_token_used(headers_sent, plugin, capfd):
    assert await headers_sent(plugin()) == ["Authorization: Bearer hunter2"]
    assert capfd.readouterr() == ("", "Open this link to sign in\n")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"args": ["3"]}, "./plugin exited with status 3$"),
        ({"env": [{"name": "TOKEN"}]}, "printed no token"),
        ({"command": "./absent", "installHint": "Install it first"}, "cannot be run.*Install it first"),
    ],
)
async def test_a_plugin_that_fails_is_named(headers_sent, plugin, change, cause):
    with pytest.raises(ClusterError, match=cause):
        await headers_sent(plugin(**change))


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("127.96.0.1", "", False),
        ("127.96.0.1", "a.test, 127.96.0.0/12", True),
        ("127.96.0.1", "127.112.0.0/12", False),
        ("127.96.0.1", "127.96.0.1", True),
        ("127.96.0.1", "127.96.0.1:443", True),
        ("127.96.0.1", "127.96.0.1:6443", False),
        ("127.96.0.1", "*", True),
        ("127.0.0.1", "", True),
        ("api.a.test", "A.test", True),
        ("api.a.test", ".a.test", True),
        ("a.test", ".a.test", False),
        ("notapi.test", "api.test,,127.0.0.0/8", False),
    ],
)
def test_no_proxy_is_read_as_client_go_reads_it(server, no_proxy, direct):
    environment = {"https_proxy": PROXY, "NO_PROXY": no_proxy}

    assert proxy_for(URL(f"https://{server}"), environment) == (None if direct else PROXY)


@pytest.mark.parametrize(("no_proxy", "reached"), [("127.0.0.0/24", "server"), ("127.0.1.0/24", "proxy")])
async def test_calls_follow_the_environment(tmp_path, monkeypatch, no_proxy, reached):
    def answering(name):
        async def answer(_request):
            return web.Response(text=name)

        return RawTestServer(answer, host="127.0.0.2")

    async with answering("proxy") as proxy, answering("server") as server:
        monkeypatch.setenv("HTTP_PROXY", str(proxy.make_url("")))
        monkeypatch.setenv("NO_PROXY", no_proxy)
        async with connect(write_kubeconfig(tmp_path, {"server": str(server.make_url(""))}, "token")) as api:
            assert await api.call("GET", "/") == reached.encode()


async def test_a_proxys_password_stays_out_of_errors(aiohttp_raw_server, tmp_path):
    async def refuse(_request):
        return web.Response(status=407)

    proxy = await aiohttp_raw_server(refuse)
    cluster = {"server": "https://127.0.0.2", "proxy-url": f"http://me:hunter2@{proxy.host}:{proxy.port}"}
    async with connect(write_kubeconfig(tmp_path, cluster, "token")) as api:
        with pytest.raises(ClusterError, match=r"^GET /: the proxy answered 407$"):
            await api.call("GET", "/")
