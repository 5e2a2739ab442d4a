"""The files that a command is given."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from webhook.cli.terminal import fail, warn
from webhook.files.documents import Document, read_file, read_stream
from webhook.policy.parse import MAX_POLICY_BYTES, InvalidPolicy, parse_policy
from webhook.policy.schema import Policy

STANDARD_INPUT = Path("-")
_SUFFIXES = (".json", ".yaml", ".yml")


def load_policy(path: Path | None) -> Policy:
    if path is None:
        return Policy()
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as stream:
            content = stream.read(MAX_POLICY_BYTES + 1)
        if not content.strip():
            warn(f"{path} is empty, so the defaults apply and there are no rules")
        return parse_policy(content)
    except OSError as error:
        fail(f"{path}: {error.strerror}")
    except InvalidPolicy as error:
        fail(f"{path}: {error}")


def read_manifests(paths: Sequence[Path], recursive: bool) -> Iterator[Document]:
    """Raises `InvalidFile`."""
    for path in paths:
        if path == STANDARD_INPUT:
            yield from read_stream(sys.stdin.buffer, "standard input", warn)
        elif path.is_dir():
            yield from _read_folder(path, recursive)
        else:
            yield from read_file(path, warn)


def _read_folder(folder: Path, recursive: bool) -> Iterator[Document]:
    try:
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    except OSError as error:
        fail(f"{folder}: {error.strerror}")
    for path in entries:
        if path.is_dir():
            if recursive and not path.is_symlink():
                yield from _read_folder(path, recursive)
            else:
                warn(f"passed over the folder {path}; {'name it' if recursive else 'add -R'} to read it")
        elif path.suffix.lower() in _SUFFIXES:
            for document in read_file(path, warn):
                if document.kind:
                    yield document
                else:
                    warn(f"passed over part of {path}, which has no apiVersion and kind")
