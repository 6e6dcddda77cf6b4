"""An S3 server on loopback: MinIO if it is on PATH, else moto."""

import base64
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile

import boto3
from processes import wait_for

ACCESS_KEY, SECRET_KEY = "testing", "testing123"
HAS_MINIO = shutil.which("minio") is not None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def aws_env(url):
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def running_s3():
    """Yields the port."""
    port = free_port()
    env = {
        **os.environ,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_KMS_SECRET_KEY": f"testing:{base64.b64encode(bytes(32)).decode()}",  # to encrypt
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
    }
    with tempfile.TemporaryDirectory(prefix="s3-") as data:
        minio = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", data]
        moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(minio if HAS_MINIO else moto, env=env, **quiet) as server:
            try:
                wait_for(lambda: is_listening(port))
                yield port
            finally:
                server.kill()


class Bucket:
    def __init__(self, port, name):
        self.name, self.url = name, f"s3://{name}"
        self.client = boto3.session.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1").client(
            "s3", endpoint_url=f"http://127.0.0.1:{port}"
        )
        self.client.create_bucket(Bucket=name)

    def names(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return {item["Key"].removeprefix(prefix) for p in pages for item in p.get("Contents", ())}

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def contents(self, prefix=""):
        return {name: self.read(prefix + name) for name in self.names(prefix)}

    def write(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)
