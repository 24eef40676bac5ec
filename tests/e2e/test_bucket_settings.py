"""AWS's settings, and its versioned buckets, against a stand-in for S3 on loopback."""

import http.server
import re
import ssl
import subprocess
import threading
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from conftest import ROOT
from stores import learn

URL = "s3://team/p"


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        s3 = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query, True).items()}
        key = unquote(url.path).removeprefix("/team").removeprefix("/")
        signer = re.search(r"Credential=(\w+)/\d+/([\w-]+)", self.headers.get("Authorization", ""))
        s3.seen.add((self.headers["Host"].split(":")[0], *(signer.groups() if signer else ())))
        status, reply = 200, ""
        if signer and signer[1] == "expired":
            status, reply = 400, "<Error><Code>ExpiredToken</Code></Error>"
        elif "list-type" in query:
            keys = [k for k, v in s3.objects.items() if v and v[max(v)] is not None]
            items = [f"<Contents><Key>{k}</Key></Contents>" for k in keys]
            reply = f"<ListBucketResult>{''.join(items)}</ListBucketResult>"
        elif "versions" in query and not s3.may_erase:
            status = 403
        elif "versions" in query:
            for version, data in s3.objects[query["prefix"]].items():
                tag = "DeleteMarker" if data is None else "Version"
                reply += f"<{tag}><Key>{query['prefix']}</Key>"
                reply += f"<VersionId>{version}</VersionId></{tag}>"
            reply = f"<ListVersionsResult>{reply}</ListVersionsResult>"
        elif "versionId" in query:
            del s3.objects[key][int(query["versionId"])]
        else:
            versions = s3.objects.setdefault(key, {})
            versions[len(versions)] = body if self.command == "PUT" else None
        self.send_response(status)
        if self.command == "DELETE":
            self.send_header("x-amz-delete-marker", "true")
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_GET = do_PUT = do_DELETE = answer


@pytest.fixture
def s3(kvgraft, tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.objects, server.may_erase = set(), {}, True
        kvgraft.env = {k: v for k, v in kvgraft.env.items() if not k.startswith("AWS_")}
        kvgraft.env |= {"HOME": str(tmp_path), "no_proxy": "*"}
        kvgraft.env["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / ".aws").mkdir()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_profile_gives_keys_region_and_addressing_style(kvgraft, s3, tmp_path):
    (tmp_path / ".aws/credentials").write_text(
        "[default]\naws_access_key_id = other\naws_secret_access_key = s\n"
        "[work]\r\n# A comment\r\naws_access_key_id=mine\r\naws_secret_access_key=s\r\n"
    )
    (tmp_path / ".aws/config").write_text(
        "[profile work]\ns3 =\n  addressing_style = virtual\nregion = eu-west-3\n"
    )
    # libcurl takes every name under localhost for loopback.
    env = {"AWS_PROFILE": "work", "AWS_ENDPOINT_URL": f"http://localhost:{s3.server_port}"}
    kvgraft("sync", URL, env=env)
    assert s3.seen == {("team.localhost", "mine", "eu-west-3")}

    s3.seen.clear()
    kvgraft("sync", URL)
    kvgraft("sync", URL, env={"AWS_ACCESS_KEY_ID": "set", "AWS_SECRET_ACCESS_KEY": "s"})
    assert s3.seen == {("127.0.0.1", key, "us-east-1") for key in ("other", "set")}
    assert "typo" in kvgraft("sync", URL, env={"AWS_PROFILE": "typo"}, status=2).stderr


def test_expired_credentials_are_renewed(kvgraft, s3, tmp_path):
    (tmp_path / "issue").write_text(
        'cd "$HOME"; key=$(cat used || echo expired); echo fresh > used\n'
        """echo '{"Version": 1,'; echo "\\"AccessKeyId\\": \\"$key\\","\n"""
        """echo '"SecretAccessKey": "s", "SessionToken": "t"}'\n"""
    )
    (tmp_path / ".aws/config").write_text(f"[default]\ncredential_process = sh {tmp_path}/issue\n")
    kvgraft("sync", URL)
    assert {key for _, key, _ in s3.seen} == {"expired", "fresh"}


@pytest.mark.parametrize(
    "setting", ["role_arn = arn:aws:iam::1:role/r", "credential_process = false"]
)
def test_credentials_that_cannot_be_had_are_named(kvgraft, s3, tmp_path, setting):
    (tmp_path / ".aws/config").write_text(f"[default]\n{setting}\n")
    assert "credential_process" in kvgraft("sync", URL, status=1).stderr
    assert not s3.seen


def test_aws_ca_bundle_is_trusted(kvgraft, s3, tmp_path):
    pem = tmp_path / "self.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    openssl = ROOT / ".env" / "bin" / "openssl"
    subprocess.run([openssl, *request.split(), "-keyout", pem, "-out", pem], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    s3.socket = context.wrap_socket(s3.socket, server_side=True)
    kvgraft.env["AWS_ENDPOINT_URL"] = f"https://127.0.0.1:{s3.server_port}"
    assert "certificate" in kvgraft("sync", URL, status=1).stderr
    kvgraft("sync", URL, env={"AWS_CA_BUNDLE": str(pem)})


@pytest.mark.parametrize("may_erase", [True, False])
def test_a_versioned_bucket_forgets_a_removed_entry_or_we_say_so(kvgraft, s3, may_erase):
    s3.may_erase = may_erase
    learn(kvgraft, 1, flags=["--lazy"])
    kvgraft("sync", URL)
    kvgraft("rm", "crates-1")
    warned = "is versioned" in kvgraft("sync", URL).stderr
    kept = "red pears" in str(s3.objects)
    assert warned == kept == (not may_erase)
