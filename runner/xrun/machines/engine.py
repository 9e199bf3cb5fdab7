"""Talks to a container engine through the docker SDK, and turns the SDK's exceptions into xrun's own."""

import io
import logging
import re
import select
import socket
import struct
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from xrun.errors import Cancelled, ConnectionLost, Unavailable
from xrun.machines import archive
from xrun.machines.base import Content, Deadline
from xrun.machines.commandlog import log_comment
from xrun.platforms.arch import Arch, find_arch

OWNER_LABEL = "xrun.owner"
SESSION_LABEL = "xrun.session"
IMAGE_LABEL = "xrun.image"
VOLUME_MOUNT = "/var/tmp"
"""Where the volume for builds is mounted.

This folder is world-writable in every image, and a new volume inherits its permissions. So preparing the volume does
not need root.
"""

_CALL_TIMEOUT = 30
_BUILD_TIMEOUT = 3600


@dataclass(frozen=True)
class Image:
    tag: str
    digest: str
    size: int
    purpose: str


class NoCredentials(Unavailable):
    """The engine's client is set up with a credential helper that is missing or fails."""


@contextmanager
def _api_errors(what: str, kind: type[Unavailable] = Unavailable) -> Iterator[None]:
    """Turn an error of the SDK into `kind`, with a message that starts with `what`."""
    from docker.credentials import StoreError
    from docker.errors import DockerException
    from docker.utils.config import find_config_file
    from urllib3.exceptions import HTTPError

    try:
        yield
    except (DockerException, StoreError, OSError, HTTPError) as error:  # the errors of `requests` are OSErrors
        if helper := next((each for each in (error, error.__cause__) if isinstance(each, StoreError)), None):
            config = str(find_config_file() or "config.json")
            raise NoCredentials(
                f"{what}: Docker's credential helper does not work: {str(helper).rstrip('.')}. Install or repair it, "
                f"or remove it from `credsStore` or `credHelpers` in {config}."
            ) from None
        output = str(getattr(error, "explanation", None) or error)
        if known := re.search(r"No such file or directory|Connection refused|Permission denied|[Tt]imed out", output):
            output = output if hasattr(error, "explanation") else known[0].lower()
        raise kind(f"{what}: {output}") from None


def _log_call(response: Any, **_: object) -> None:
    """Log an API call that changes something. The query is left out, because a build's may hold a proxy's password."""
    if response.request.method != "GET":
        log_comment(f"container engine: {response.request.method} {response.request.path_url.partition('?')[0]}")


def error_in(event: dict[str, Any]) -> str:
    """The failure that an event reports, or "". Version 1.48 of the API has deprecated `error` for `errorDetail`."""
    if "errorDetail" not in event and "error" not in event:
        return ""
    detail = event.get("errorDetail") or {}
    return str(detail.get("message") or event.get("error") or f"the engine gave no reason ({detail})").strip()


def in_whole_lines(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The events of a build, with its output in whole lines and without colours.

    The engine passes output on in the pieces in which it was written, and apt writes "E: " apart from the message.
    Standard error comes in red. Its pieces are joined separately, because the two streams can interrupt each other.
    """
    unfinished = {"stdout": "", "stderr": ""}
    for event in events:
        if piece := event.get("stream"):
            stream = "stderr" if piece.startswith("\x1b[91m") else "stdout"
            text = unfinished[stream] + re.sub(r"\x1b\[\d*m", "", piece)
            lines, _, unfinished[stream] = text.rpartition("\n")
            yield {"stream": lines}
            continue
        if error_in(event):
            yield {"stream": "\n".join(unfinished.values())}
        yield event


class Engine:
    def __init__(self, stop: threading.Event, timeout: int = 5) -> None:
        import docker

        logging.getLogger("docker").addHandler(logging.NullHandler())
        warnings.filterwarnings("ignore", "docker-credential-")  # `NoCredentials` reports the same problem
        self._stop = stop
        with _api_errors("no container engine answers (is Docker running, and is DOCKER_HOST right?)"):
            self._api: Any = docker.from_env(timeout=timeout, max_pool_size=64).api
            self._api.timeout = _CALL_TIMEOUT
        self._api.hooks["response"].append(_log_call)

    def close(self) -> None:
        self._api.close()

    @cached_property
    def arch(self) -> Arch:
        """The architecture of its containers. An engine on another computer need not have this one's."""
        with _api_errors("cannot ask the container engine for its architecture"):
            name = str(self._api.version().get("Arch"))
        if (arch := find_arch("i386" if name == "386" else name)) is None:
            raise Unavailable(f"the container engine runs on {name}, an architecture that xrun does not know")
        return arch

    def image(self, name: str) -> Image | None:
        from docker.errors import NotFound

        with _api_errors(f"cannot look up the image {name}"), suppress(NotFound):
            details = self._api.inspect_image(name)
            labels = (details.get("Config") or {}).get("Labels") or {}
            return Image(name, details["Id"], details.get("Size", 0), labels.get(IMAGE_LABEL, ""))
        return None

    def images(self) -> list[Image]:
        """The images that xrun has built.

        The name is checked as well as the label, because a user's image that is based on xrun's inherits the label.
        """
        with _api_errors("cannot list images"):
            listed = self._api.images(filters={"label": IMAGE_LABEL})
        return [
            Image(tag, details["Id"], details.get("Size", 0), details["Labels"][IMAGE_LABEL])
            for details in listed
            for tag in details.get("RepoTags") or []
            if re.match(r"(localhost/|docker\.io/library/)?xrun(-base)?:", tag)
        ]

    def has_network(self, name: str) -> bool:
        with _api_errors("cannot list networks"):
            return any(network["Name"] == name for network in self._api.networks())

    def pull(self, name: str, progress: Callable[[str], None]) -> None:
        self._follow(f"cannot pull {name}", lambda: self._api.pull(name, stream=True, decode=True), progress)

    def build(self, tag: str, files: dict[str, Content], network: str | None, progress: Callable[[str], None]) -> None:
        context = io.BytesIO()
        archive.pack(files, context)
        context.seek(0)
        options = {"custom_context": True, "rm": True, "forcerm": True, "decode": True, "timeout": _BUILD_TIMEOUT}
        start = partial(self._api.build, fileobj=context, tag=tag, network_mode=network, **options)
        self._follow("the image build failed", start, progress)

    def import_root(self, tar: Path, tag: str, purpose: str) -> None:
        changes = [f'LABEL {IMAGE_LABEL}="{purpose}"', 'CMD ["sh"]']
        with _api_errors(f"cannot import {tag}"), tar.open("rb") as file:
            self._api.timeout = _BUILD_TIMEOUT
            try:
                output = self._api.import_image(file, tag, changes=changes)  # Podman ignores a separate tag
            finally:
                self._api.timeout = _CALL_TIMEOUT
        if self.image(tag) is None:
            raise Unavailable(f"cannot import {tag}: {output}")

    def _follow(self, what: str, start: Callable[[], Iterator[Any]], progress: Callable[[str], None]) -> None:
        """Report the progress of a pull or a build until it ends.

        A thread reads the events, because the SDK's read has no timeout and cannot be interrupted. The engine reports a
        failure as one of these events, not as an exception.
        """
        events: SimpleQueue[Any] = SimpleQueue()

        def read() -> None:
            try:
                with _api_errors(what):
                    for event in in_whole_lines(start()):
                        events.put(event)
                        if self._stop.is_set():
                            return
            except Unavailable as error:
                events.put(error)
            except (ValueError, KeyError) as error:
                events.put(Unavailable(f"{what}: the engine or a credential helper gave an unreadable answer: {error}"))
            finally:
                events.put(None)

        threading.Thread(target=read, daemon=True).start()
        deadline = Deadline(_BUILD_TIMEOUT)
        output: list[str] = []
        step_container = ""
        while not self._stop.is_set() and not deadline.passed:
            with suppress(Empty):
                if (event := events.get(timeout=0.1)) is None:
                    return
                if isinstance(event, Unavailable):
                    raise event
                if message := error_in(event):
                    relevant = [line for line in output if re.match(r"E:|Err:|xrun:|.*not found", line)] or output
                    raise Unavailable(f"{what}: {' '.join([*relevant[-3:], message[-200:]])}")
                for line in (event.get("stream") or event.get("status") or "").splitlines():
                    if running := re.search(r"Running in (\w+)", line):
                        step_container = running[1]
                    elif line.strip() and not re.match(r"\s*(--->|Removing intermediate)", line):
                        output.append(line.strip())
                        progress(line.strip())
        if step_container:
            self.remove_container(step_container)
        raise Cancelled("interrupted") if self._stop.is_set() else Unavailable(f"{what}: it took over an hour")

    def start(self, image: str, labels: dict[str, str], volume: str, network: str) -> str:
        """Start an unprivileged container, and return its id.

        Its main process is a shell that only waits for stdin to close. As PID 1, that shell also reaps orphans.
        """
        with _api_errors(f"cannot start a container from {image}"):
            self._api.create_volume(volume, labels={OWNER_LABEL: labels[OWNER_LABEL]})
            host_config = self._api.create_host_config(
                network_mode=network,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                mounts=[{"Type": "volume", "Source": volume, "Target": VOLUME_MOUNT}],
            )
            container: str = self._api.create_container(
                image,
                entrypoint=["sh", "-c"],
                command=["cat >/dev/null; exit 0"],
                stdin_open=True,
                user="65534:65534",
                environment={"HOME": "/tmp"},
                working_dir="/",
                labels=labels,
                host_config=host_config,
                use_config_proxy=network != "none",
            )["Id"]
            try:
                self._api.start(container)
            except BaseException:
                self.remove_container(container)
                raise
        return container

    def attach(self, container: str) -> "ExecStream":
        """Attach to the container's stdin. When that closes, even because xrun was killed, the container stops."""
        with _api_errors("cannot attach to the container"):
            return ExecStream(self._api.attach_socket(container, params={"stdin": 1, "stdout": 1, "stream": 1}))

    def why_gone(self, container: str) -> str:
        from docker.errors import NotFound

        try:
            with _api_errors("its engine no longer answers"):
                try:
                    state = self._api.inspect_container(container)["State"]
                except NotFound:
                    return "it was removed from outside"
        except Unavailable as error:
            return str(error)
        if state.get("Paused"):
            return "it was paused from outside"
        if state["Running"]:
            return ""
        return "it ran out of memory" if state.get("OOMKilled") else f"it was killed (status {state.get('ExitCode')})"

    def execute(self, container: str, argv: list[str]) -> "ExecStream":
        with _api_errors("cannot run a shell in the container", ConnectionLost):
            started = self._api.exec_start(self._api.exec_create(container, argv, stdin=True)["Id"], socket=True)
        return ExecStream(started)

    def remove_container(self, container: str) -> bool:
        with suppress(Unavailable), _api_errors("cannot remove a container"):
            self._api.remove_container(container, force=True, v=True)
            return True
        return False

    def containers(self, owner: str) -> dict[str, str]:
        """Maps the id of each container that runs with this cache have started to the id of its xrun session."""
        with _api_errors("cannot list containers"):
            listed = self._api.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"})
        return {details["Id"]: details["Labels"].get(SESSION_LABEL, "") for details in listed}

    def remove_volumes(self, owner: str) -> int:
        with _api_errors("cannot remove xrun's volume"):
            volumes = self._api.volumes(filters={"label": f"{OWNER_LABEL}={owner}"}).get("Volumes") or []
            for volume in volumes:
                self._api.remove_volume(volume["Name"])
        return len(volumes)

    def remove_image(self, tag: str) -> None:
        with _api_errors(f"cannot remove {tag}"):
            self._api.remove_image(tag)


class ExecStream:
    """The connection to a process in a container. The engine sends stdout and stderr on it, in frames with a header."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection  # it owns the socket, and is the one to close it
        self._socket = getattr(connection, "_sock", connection)
        self._socket.settimeout(_CALL_TIMEOUT)
        self._held = bytearray()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def end_input(self) -> None:
        # A TLS connection cannot be half closed. The blank line that `ShellMachine` sends first has the same effect.
        if type(self._socket) is socket.socket:
            self._socket.shutdown(socket.SHUT_WR)

    def receive(self, seconds: float) -> list[tuple[int, bytes]]:
        buffered = getattr(self._socket, "pending", lambda: 0)()
        if not buffered and not select.select([self._socket], [], [], seconds)[0]:
            return []
        if not (chunk := self._socket.recv(1 << 18)):
            raise EOFError
        self._held += chunk
        pieces = []
        while len(self._held) >= 8:
            number, size = struct.unpack_from(">BxxxI", self._held)
            if len(self._held) < 8 + size:
                break
            pieces.append((1 if number == 1 else 2, bytes(self._held[8 : 8 + size])))
            del self._held[: 8 + size]
        return pieces

    def close(self) -> None:
        with suppress(OSError, ValueError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError, ValueError, AttributeError):
            self._connection._response.close()
        self._connection.close()
