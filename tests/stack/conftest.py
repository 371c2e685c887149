"""An S3 server on loopback, whose requests can be watched and made to fail."""

import logging
import threading
import uuid
from dataclasses import dataclass, field

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

SECRET = "a-secret-that-must-not-show"


@dataclass
class S3:
    client: object = None
    bucket: str = ""
    requests: list = field(default_factory=list)  # each one's method, path and range
    refuses: object = None  # a function of the method and the path

    @property
    def url(self):
        return f"s3://{self.bucket}"

    def put(self, folder, prefix=""):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            key = f"{prefix}{path.relative_to(folder)}"
            self.client.put_object(Bucket=self.bucket, Key=key, Body=path.read_bytes())

    def contents(self):
        keys = self.client.list_objects_v2(Bucket=self.bucket).get("Contents", [])
        return {
            each["Key"]: self.client.get_object(Bucket=self.bucket, Key=each["Key"])["Body"].read()
            for each in keys
        }


@pytest.fixture
def s3(monkeypatch):
    store = S3(bucket=f"b{uuid.uuid4().hex}")
    moto = DomainDispatcherApplication(lambda _: create_backend_app("s3"))

    def application(request, respond):
        method, path = request["REQUEST_METHOD"], request["PATH_INFO"]
        store.requests.append((method, path, request.get("HTTP_RANGE")))
        if store.refuses and store.refuses(method, path):
            respond("403 Forbidden", [])
            return [b"<Error><Code>AccessDenied</Code><Message>No</Message></Error>"]
        return moto(request, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, application, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    store.client = boto3.Session().client("s3")
    store.client.create_bucket(Bucket=store.bucket)
    yield store
    server.shutdown()
