"""A kubeconfig's credential plugin. kubernetes-asyncio would hide its prompts, so podrank runs it."""

import asyncio
import base64
import os
import sys
from pathlib import Path

import msgspec

from webhook.model.meta import Wire


class PluginFailed(Exception):
    """The message never quotes the plugin's output, which may hold a token."""


class _Variable(Wire):
    name: str
    value: str = ""


class _Plugin(Wire):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    interactive_mode: str = "IfAvailable"
    install_hint: str = ""


class _Status(Wire):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""


class _Credential(Wire):
    status: _Status


async def run_plugin(settings: object, folder: Path) -> dict[str, str]:
    """Returns its credentials as a kubeconfig's user would hold them. `folder` is that of the kubeconfig."""
    plugin = msgspec.convert(settings, _Plugin)
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    request = {
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    }
    variables = {each.name: each.value for each in plugin.env or ()}
    try:
        process = await asyncio.create_subprocess_exec(
            Path.cwd() / folder / plugin.command if os.sep in plugin.command else plugin.command,
            *plugin.args or (),
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        cause = f"its plugin {plugin.command} cannot be run: {error.strerror}. {plugin.install_hint}"
        raise PluginFailed(cause.strip()) from None
    output, _ = await process.communicate()
    if process.returncode:
        raise PluginFailed(f"its plugin {plugin.command} exited with status {process.returncode}")
    try:
        status = msgspec.json.decode(output, type=_Credential).status
    except (msgspec.DecodeError, UnicodeError):
        status = _Status()
    user = {"token": status.token} if status.token else {}
    if status.client_certificate_data:
        user["client-certificate-data"] = base64.b64encode(status.client_certificate_data.encode()).decode()
        user["client-key-data"] = base64.b64encode(status.client_key_data.encode()).decode()
    if not user:
        raise PluginFailed(f"its plugin {plugin.command} printed no token and no certificate")
    return user
