"""A SeaweedFS S3 server on 127.0.0.1, for tests and benchmarks."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import fsspec

BUCKET = "fleet"
#: The credentials can read the whole bucket, but write only under this prefix.
WRITABLE_PREFIX = "rw"
SECRET_KEY = "test-secret-key"
START_TIMEOUT_SECONDS = 60


def find_weed():
    """Return the SeaweedFS executable, or None."""
    return os.environ.get("GEODENSE_WEED") or shutil.which("weed")


def find_free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in sockets]


class S3Server:
    """A server that runs inside a `with` block. Set its `environment` before it starts."""

    def __init__(self, directory):
        names = [f"{s}.port{p}" for s in ("master", "volume", "filer", "s3") for p in ("", ".grpc")]
        self._ports = dict(zip(names, find_free_ports(len(names)), strict=True))
        self._directory = directory
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "user",
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": "127.0.0.1",
        }

    def __enter__(self):
        self.start()
        return self

    def start(self):
        actions = ["Read", "List", f"Write:{BUCKET}/{WRITABLE_PREFIX}/*"]
        credentials = [{"accessKey": "user", "secretKey": SECRET_KEY}]
        identity = {"name": "user", "credentials": credentials, "actions": actions}
        (self._directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = self._ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": ".",
            "master.telemetry": "false",
            "master.electionTimeout": "1s",
            "master.volumeSizeLimitMB": 1000,
            "volume.max": 30,
            "volume.minFreeSpace": "100MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.iam": "false",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        with (self._directory / "log").open("w") as log:
            self.process = subprocess.Popen(
                [find_weed(), "server", *(f"-{name}={value}" for name, value in options.items())],
                cwd=self._directory,
                env={"HOME": str(self._directory)},
                stdout=log,
                stderr=log,
            )
        try:
            self._wait_until_ready()
        except BaseException:
            self.stop()
            raise

    def __exit__(self, *exception_info):
        self.stop()

    def stop(self):
        self.process.kill()
        self.process.wait()
        for name, port in self._ports.items():
            if name.endswith(".grpc"):  # these sockets have no option, and outlive the process
                service = name.partition(".")[0]
                Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def _wait_until_ready(self):
        """Create the bucket through the filer, and wait until it stores an object.

        The server allocates no storage in its first 15 seconds.
        """
        url = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{BUCKET}/ready"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        filesystem = fsspec.filesystem(
            "s3",
            key="user",
            secret=SECRET_KEY,
            endpoint_url=self.endpoint,
            client_kwargs={"region_name": "us-east-1"},
        )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(OSError):
                opener.open(f"{self.endpoint}/status", timeout=10).close()
                opener.open(urllib.request.Request(url, b"ready", method="PUT"), timeout=10).close()
                filesystem.pipe_file(f"{BUCKET}/{WRITABLE_PREFIX}/ready", b"ready")
                return
            time.sleep(0.1)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self._directory / 'log').read_text()}")
