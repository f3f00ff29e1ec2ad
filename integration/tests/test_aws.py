"""One configuration gives hyperslab and boto3 the same identity, region and endpoint."""

import hashlib
import json
import os
import socket
from dataclasses import dataclass, field
from unittest import mock

import aws_services
import boto3
import botocore.credentials
import botocore.exceptions
import botocore.loaders
import botocore.session
import botocore.tokens
import numpy as np
import pytest
from aws_services import LATER, issued
from botocore.endpoint_provider import EndpointProvider

from harness import s3
from harness.work import ROOT

LOADER = botocore.loaders.create_loader()
EARLIER = "2020-01-01T00:00:00Z"


@dataclass
class Case:
    """In all texts, `URL` stands for the server and `HOME` for the home folder."""

    # The key, and then the region and the endpoint if they are not the usual ones.
    signer: str | None = None
    # Or else, words of our error.
    error: str | None = None
    config: str = ""
    credentials: str = ""
    env: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    profile: str | None = None


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = secret-{name}\n"


def role(name, source="source_profile = base"):
    return f"role_arn = arn:aws:iam::111122223333:role/{name}\n{source}\n"


def process(name, **changes):
    document = issued(name, "SessionToken") | {"Version": 1} | changes
    return {"my keys.json": json.dumps(document)}


def sso_token(name, token="cached", expires=LATER, **more):
    path = f".aws/sso/cache/{hashlib.sha1(name.encode()).hexdigest()}.json"
    return {path: json.dumps({"accessToken": token, "expiresAt": expires, **more})}


ENV = {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "secret-env"}
TWO = f"[default]\n{keys('default')}[prod]\n{keys('prod')}"
BASE = f"[base]\n{keys('base')}"
WEB = {"AWS_WEB_IDENTITY_TOKEN_FILE": "HOME/jwt", "AWS_ROLE_ARN": "arn:aws:iam::1111222:role/web"}
JWT = {"jwt": "jwt-text\n"}
PROCESS = 'credential_process = cat "HOME/my keys.json"\n'
ACCOUNT = "sso_account_id = 42\nsso_role_name = Reader\n"
START = "https://start.invalid/start"
PORTAL = f"sso_start_url = {START}\nsso_region = eu-west-1\n"
SSO = f"sso_session = work\n{ACCOUNT}[sso-session work]\n{PORTAL}"
CLIENT = {"clientId": "id", "clientSecret": "hush", "registrationExpiresAt": LATER}
STALE = sso_token("work", expires=EARLIER, refreshToken="first", **CLIENT)
AGENT = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "URL/container"}
NO_ENDPOINT = {"AWS_ENDPOINT_URL_S3": None, "AWS_ENDPOINT_URL": None}


def instance(kind):
    return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"URL/{kind}"}


CASES = {
    # The files' syntax.
    "indented comment": Case(
        "default", credentials=TWO.replace("[prod]", "  # production\n[prod]")
    ),
    "comment after a title": Case("a", credentials=f"[default] # mine\n; note\n{keys('a')}"),
    "quoted name": Case(
        "lab eu-west-3",
        config=f'[profile "my lab"]\nregion=eu-west-3\n{keys("lab")}',
        profile="my lab",
    ),
    "name with a space": Case("a", credentials=f"[my lab]\n{keys('a')}", profile="my lab"),
    "indents, colons, capitals, CRLF": Case(
        "a", credentials="[default]\r\n  AWS_ACCESS_KEY_ID: a\r\n  aws_secret_access_key:secret-a"
    ),
    "nested block": Case(
        "a eu-west-2", config=f"[default]\nregion = eu-west-2\ns3 =\n  region = no\n{keys('a')}"
    ),
    "indented title": Case(
        "a", credentials=f"[default]\n{keys('a')}output = json\n  [b]\n  aws_access_key_id = b"
    ),
    "DEFAULT": Case("a sa-east-1", config=f"[DEFAULT]\nregion = sa-east-1\n[default]\n{keys('a')}"),
    "profile default": Case("a", config=f"[profile default]\n{keys('a')}"),
    "malformed": Case(error="malformed near line 2", credentials="[default]\nsecret-a\n"),
    "tilde and variable": Case(
        "a me-south-1",
        env={"AWS_SHARED_CREDENTIALS_FILE": "~/c", "AWS_CONFIG_FILE": "~/${X}/$X", "X": "x"},
        files={"c": f"[default]\n{keys('a')}", "x/x": "[default]\nregion = me-south-1"},
    ),
    # The order.
    "AWS_PROFILE": Case("prod", credentials=TWO, env={"AWS_PROFILE": "prod"}),
    "AWS_DEFAULT_PROFILE": Case("prod", credentials=TWO, env={"AWS_DEFAULT_PROFILE": "prod"}),
    "variables first": Case("env", credentials=TWO, env=ENV | {"AWS_PROFILE": "prod"}),
    "option first": Case("prod", credentials=TWO, env=ENV | WEB, profile="prod"),
    "old token": Case("env", env=ENV | {"AWS_SECURITY_TOKEN": "token-env"}),
    "files are not mixed": Case(
        "default", credentials=TWO, config=f"[default]\n{keys('b')}aws_session_token = stale"
    ),
    "unknown profile": Case(error="`typo` is in neither", credentials=TWO, profile="typo"),
    "half of the keys": Case(error="together", credentials="[default]\naws_access_key_id = a"),
    "region": Case(
        "env eu-west-2",
        config="[default]\nregion = eu-west-1",
        env=ENV | {"AWS_DEFAULT_REGION": "eu-west-2"},
    ),
    "endpoint of a profile": Case(
        "env us-east-1 s3-own", config="[default]\nendpoint_url = URL/s3-own", env=ENV | NO_ENDPOINT
    ),
    "endpoint of a service": Case(
        "env us-east-1 s3-own",
        config="[default]\nendpoint_url = URL/s3\nservices = mine\n[services mine]\n"
        "sts =\n  endpoint_url = URL/sts\ns3 =\n  # Ours.\n  endpoint_url = URL/s3-own",
        env=ENV | NO_ENDPOINT,
    ),
    # Roles.
    "role": Case("base.r", config=f"[default]\n{role('r')}", credentials=BASE, env=WEB),
    "role with extras": Case(
        "base.r.me.ext+id.900",
        config=f"[default]\n{role('r')}role_session_name=me\nexternal_id=ext+id\nduration_seconds=900",
        credentials=BASE,
    ),
    "chain of roles": Case(
        "base.b.a",
        config=f"[default]\n{role('a', 'source_profile = b')}[profile b]\n{role('b')}",
        credentials=BASE,
    ),
    "own source": Case(
        "default.r", config=f"[default]\n{role('r', 'source_profile = default')}", credentials=TWO
    ),
    "circle": Case(
        error="in a circle",
        config=f"[default]\n{role('a')}[profile base]\n{role('b', 'source_profile = default')}",
    ),
    "role without a source": Case(error="`source_profile`", config=f"[default]\n{role('r', '')}"),
    "role from the environment": Case(
        "env.r",
        config=f"[profile p]\n{role('r', 'credential_source = Environment')}",
        env=ENV,
        profile="p",
    ),
    "role from the container": Case(
        "container.None.r",
        config=f"[default]\n{role('r', 'credential_source = EcsContainer')}",
        env=AGENT,
    ),
    "role from the instance": Case(
        "instance.r",
        config=f"[default]\n{role('r', 'credential_source = Ec2InstanceMetadata')}",
        env=instance("instance"),
    ),
    "role from SSO": Case(
        "cached.42.Reader.r",
        config=f"[default]\n{role('r')}[profile base]\n{SSO}",
        files=sso_token("work"),
    ),
    "web identity": Case("jwt-text.web", credentials=TWO, env=WEB, files=JWT),
    "web identity of a profile": Case(
        "jwt-text.r",
        config=f"[default]\n{role('r', 'web_identity_token_file=HOME/jwt')}",
        files=JWT,
    ),
    # SSO.
    "SSO": Case("cached.42.Reader", config=f"[default]\n{SSO}", files=sso_token("work")),
    "SSO without a session": Case(
        "cached.42.Reader",
        config=f"[default]\n{ACCOUNT}{PORTAL}",
        files=sso_token(START, expires="2200-01-01T00:00:00UTC"),
    ),
    "SSO refreshed": Case("refreshed.42.Reader", config=f"[default]\n{SSO}", files=STALE),
    "SSO expired": Case(
        error="expired; log in with `aws sso login --profile default`",
        config=f"[default]\n{SSO}",
        files=sso_token("work", expires=EARLIER),
    ),
    "SSO revoked": Case(
        error="aws sso login", config=f"[default]\n{SSO}", files=sso_token("work", "revoked")
    ),
    "SSO never used": Case(error="aws sso login", config=f"[default]\n{SSO}"),
    "SSO incomplete": Case(error="SSO needs `sso_region`", config=f"[default]\n{ACCOUNT}"),
    # Programs.
    "process": Case("p", config=f"[default]\n{PROCESS}{keys('a')}", files=process("p")),
    "keys before a process": Case("default", config=f"[default]\n{PROCESS}", credentials=TWO),
    "process that fails": Case(error="cat ended with", config=f"[default]\n{PROCESS}"),
    "process of a later version": Case(
        error="`Version` of 1", config=f"[default]\n{PROCESS}", files=process("p", Version=2)
    ),
    # The machine.
    "container": Case("container.None", env=AGENT | instance("instance")),
    "container token": Case("container.t", env=AGENT | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "t"}),
    "container token file": Case(
        "container.f",
        env=AGENT
        | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "t"}
        | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "HOME/token"},
        files={"token": "f"},
    ),
    "instance": Case("instance", env=instance("instance")),
    "instance without tokens": Case("instance-v1", env=instance("instance-v1")),
    "instance that must give a token": Case(
        error="found no AWS credentials",
        env=instance("instance-v1") | {"AWS_EC2_METADATA_V1_DISABLED": "true"},
    ),
    "nothing": Case(error="`-o anonymous=true`"),
}

# boto3 refuses these, or chooses otherwise. docs/stores.md has the reasons.
OURS = {
    "token file with a newline": Case(
        "container.f",
        env=AGENT | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "HOME/token"},
        files={"token": "f\n"},
    ),
    "token file of two lines": Case(
        error="cannot carry",
        env=AGENT | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "HOME/token"},
        files={"token": "secret-f\ng"},
    ),
    "both profiles": Case(
        "prod", credentials=TWO, env={"AWS_PROFILE": "prod", "AWS_DEFAULT_PROFILE": "default"}
    ),
    "unquoted name": Case("a", config=f"[profile my lab]\n{keys('a')}", profile="my lab"),
    "endpoint in a block": Case(
        "env us-east-1 s3-own",
        config="[default]\ns3 =\n  endpoint_url = URL/s3-own",
        env=ENV | NO_ENDPOINT,
    ),
}


@pytest.fixture
def server():
    with aws_services.running() as server:
        yield server


@pytest.fixture(scope="module")
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


@pytest.fixture
def arrange(server, closed_port, tmp_path):
    """Writes a case's files, and gives its whole environment, in which all is on loopback."""

    def fill(text):
        return text.replace("URL", server.url).replace("HOME", str(tmp_path))

    def arrange(case):
        server.seen.clear()
        files = {".aws/config": case.config, ".aws/credentials": case.credentials} | case.files
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(fill(text))
        env = {
            "HOME": "HOME",
            "BOTO_CONFIG": "HOME/none",
            "AWS_ENDPOINT_URL": closed_port,
            "AWS_ENDPOINT_URL_S3": "URL/s3",
            "AWS_ENDPOINT_URL_STS": "URL/sts",
            "AWS_ENDPOINT_URL_SSO": "URL/sso",
            "AWS_ENDPOINT_URL_SSO_OIDC": "URL/oidc",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": "URL/instance-bare",
            "AWS_METADATA_SERVICE_TIMEOUT": "600",
            # A client that overlooked its endpoint would get no further than this.
            "HTTPS_PROXY": closed_port,
        } | case.env
        if "role_arn" in case.config:
            # Without a region, boto3 cannot sign for an STS endpoint that is not AWS's.
            env["AWS_DEFAULT_REGION"] = "us-east-1"
        env = {name: fill(value) for name, value in env.items() if value is not None}
        return env | {"PATH": os.environ["PATH"]}

    return arrange


def new_session(**options):
    core = botocore.session.get_session()
    core.register_component("data_loader", LOADER)
    return boto3.Session(botocore_session=core, **options)


def read_with_boto3(case, env):
    cache = f"{env['HOME']}/.aws/sso/cache"
    with (
        mock.patch.dict(os.environ, env, clear=True),
        # These are fixed on import.
        mock.patch.object(botocore.credentials.SSOProvider, "_SSO_TOKEN_CACHE_DIR", cache),
        mock.patch.object(botocore.tokens.SSOTokenProvider, "_SSO_TOKEN_CACHE_DIR", cache),
    ):
        new_session(profile_name=case.profile).client("s3").get_object(Bucket="bucket", Key="a/0")


@pytest.fixture
def check(arrange, server, hyperslab):
    """Reads through the command line, checks the outcome, and gives what S3 saw."""

    def check(case):
        options = ["-o", f"profile={case.profile}"] if case.profile else []
        command = ["cat", "--format=raw", *options, "s3://bucket/a"]
        done = hyperslab(*command, env=arrange(case), status=1 if case.error else 0)
        if case.error:
            assert case.error in done.stderr.decode()
            assert b"secret-" not in done.stderr
            assert not server.seen
        else:
            words = case.signer.split()
            [seen] = server.seen
            assert [*seen[:3]] == words + ["us-east-1", "s3"][len(words) - 1 :]
            assert done.stdout == b"x"
        return set(server.seen)

    return check


@pytest.mark.parametrize("name", CASES)
def test_a_configuration_means_what_it_means_to_boto3(name, check, arrange, server):
    case = CASES[name]
    ours = check(case)
    if case.error:
        with pytest.raises((botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError)):
            read_with_boto3(case, arrange(case))
    else:
        read_with_boto3(case, arrange(case))
    assert server.seen == ours


@pytest.mark.parametrize("name", OURS)
def test_a_configuration_that_boto3_reads_otherwise(name, check):
    check(OURS[name])


def test_a_refreshed_sso_token_is_saved_for_its_owner_alone(check, tmp_path):
    check(CASES["SSO refreshed"])
    [path] = (tmp_path / ".aws/sso/cache").iterdir()
    assert path.stat().st_mode & 0o077 == 0
    saved = json.loads(path.read_text())
    assert saved.items() >= (CLIENT | {"refreshToken": "second"}).items()
    check(Case("refreshed.42.Reader", config=f"[default]\n{SSO}"))


def test_the_hosts_that_the_unit_tests_expect_are_botocores():
    """Evaluates botocore's rules for endpoints, which needs no client."""
    partitions = LOADER.load_data("partitions")
    for line in (ROOT / "src/store/object/s3/tests/hosts.txt").read_text().splitlines():
        prefix, region, kind, host = line.split()
        service = {"portal.sso": "sso", "oidc": "sso-oidc"}.get(prefix, prefix)
        rules = LOADER.load_service_model(service, "endpoint-rule-set-1")
        provider = EndpointProvider(rules, partitions)
        assert (
            provider.resolve_endpoint(Region=region, UseFIPS=kind == "fips").url
            == f"https://{host}"
        )


@pytest.mark.parametrize(("checksum", "signed"), [("crc64nvme", "false"), ("sha256", "true")])
def test_minio_takes_an_assumed_role_with_headers_and_a_checksum(
    checksum, signed, hyperslab, s3_folder, tmp_path
):
    """The program counts its runs, as a copy opens several locations."""
    document = {"Version": 1, "AccessKeyId": s3.ACCESS_KEY, "SecretAccessKey": s3.SECRET_KEY}
    (tmp_path / "keys.json").write_text(json.dumps(document))
    program = "credential_process = sh -c 'echo run >> runs; cat keys.json'"
    (tmp_path / "config").write_text(f"[profile r]\n{role('r')}[profile base]\n{program}")
    env = os.environ | {"AWS_CONFIG_FILE": "config", "AWS_ENDPOINT_URL_STS": s3_folder.endpoint}
    values = np.random.default_rng(1).integers(0, 256, 9 << 20, dtype="u1")
    np.save(tmp_path / "a.npy", values)
    source = s3.upload(s3_folder.endpoint, tmp_path / "a.npy", f"{s3_folder.prefix}/a.npy")
    options = ["profile=r", "header.x-amz-meta-lab=ours", f"checksum_algorithm={checksum}"]
    options = [f"--option={option}" for option in [*options, f"sign_payload={signed}"]]
    hyperslab("copy", *options, source, f"{s3_folder.url}/b.npy", env=env, cwd=tmp_path)
    assert (tmp_path / "runs").read_text() == "run\n"
    copy = s3.client(s3_folder.endpoint).get_object(
        Bucket=s3_folder.bucket, Key=f"{s3_folder.prefix}/b.npy"
    )
    assert copy["Metadata"]["lab"] == "ours"
    assert copy["Body"].read().endswith(values.tobytes())
