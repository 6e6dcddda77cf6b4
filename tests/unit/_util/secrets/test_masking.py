"""Secrets reach no file, and ordinary hyperparameters are never masked."""

import argparse
import copy
import dataclasses
import json
import random
import re
import string
import sys
import uuid

import pydantic
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from readers import RUN, files_with, manifest

import sglog
from sglog._util.secrets import masking
from sglog._util.secrets.masking import mask, mask_command, mask_text, names_secret


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", {})
    monkeypatch.setattr(sys, "argv", ["train.py"])


def generated(seed, length=32, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


SECRET_NAMES = """
    HF_READ_TOKEN HF_TOKEN_WRITE HUGGING_FACE_HUB_TOKEN hub_token hf.token auth_header token
    openai_key OpenAIKey OPENAI_API_KEY apiKey apikey x-api-key api_key_2 api_key_openai wandb_key
    AWS_SECRET_ACCESS_KEY aws_access_key_id aws_session_token account_key sas_token SSECustomerKey
    password PGPASSWORD db_pass MYSQL_PWD passphrase secret client_secret SECRET_KEY_BASE
    credentials Authorization Cookie alert_webhook slack_webhook_url SLACK_BOT_TOKEN github_pat
    MLFLOW_TRACKING_TOKEN CI_JOB_ACCESS_TOKEN private_key license_key neptune_api_token wandb/key
""".split()  # noqa: SIM905

SETTINGS = {
    "secret_dim": 48,
    "secret": 48,
    "secret_size": "100",
    "secret_loss": "bce",
    "secret_weight": 0.5,
    "tokenizer": "bert-base-uncased",
    "tokenizer_name": "meta-llama/Llama-3.1-8B-Instruct",
    "pad_token": "[PAD]",
    "eos_token": "</s>",
    "bos_token": "startoftext",
    "hf_eot_token": "<|eot_id|>",
    "tile_global_token": "TILE_GLOBAL",
    "suffix_token": "\u2581<SUF>",
    "lang_token": "eng_Latn",
    "sample_token": "ca9a282c9e77460f8360f564131a8af5",
    "token": "[CLS]",
    "user_token": "USER:",
    "reply_token": "###Response:",
    "think_token": "think_start",
    "token_url": "https://login.example/oauth2/token",
    "wandb_keys": ["loss", "top1"],
    "mlflow_key": "val/loss",
    "secrets": [16, 32],
    "timing": "forward pass: 0.123456789s, per token: 12.5ms",
    "token_type": "bpe",
    "token_pattern": r"(?u)\b\w\w+\b",
    "max_new_tokens": 128,
    "additional_special_tokens": ["<extra_id_0>", "<extra_id_1>"],
    "sort_key": "length",
    "image_key": "observation.images.top",
    "monitor_key": "val/mAP@0.50:0.95",
    "wandb_metric_key": "loss",
    "session_key": "session_id",
    "cache_key": "9f86d081884c7d659a2feaa0c55ad015",
    "s3_key": "shards/9f86d081884c7d659a2feaa0c55ad015.tar",
    "weights_key": "ResNet50ImageNet1kV2",
    "key": "valid/loss",
    "keys": ["image", "label"],
    "monkey": "rhesus",
    "use_auth_token": True,
    "hub_token": None,
    "api_key": "",
    "wandb_key": "${oc.env:WANDB_KEY}",
    "api_key_env": "OPENAI_API_KEY",
    "password_file": "/run/secrets/db",
    "credentials": "keys/service-account.json",
    "pwd": "/home/me/project",
    "forward_pass": "teacher_forcing",
    "pass_at_k": "1,10",
    "author": "someone_else",
    "auth": "basic",
    "signature": "serving_default",
    "revision": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "columns": ["token", "ner_tags", "password", "user_name"],
    "exclude": ["hf_token", "wandb_key", "output_dir"],
    "baseline": "sk-learn-random-forest-baseline",
    "prompt": "Guess the secret: be brief. Next token: {token}",
    "repo": "git@github.com:org/repo",
    "remote": "ssh://git@host:22/org/repo.git",
    "data": "hf://datasets/org/name@main/train.csv",
    "lake": "abfss://container@account.dfs.core.windows.net/x",
    "image": "docker://ubuntu:22.04@sha256:0123abcd",
    "archive": "zip://a.csv::s3://bucket/v@2.zip",
    "page": "http://localhost:8080/users/a@b.org?key=valid/loss&page_size=2",
    "hook": "https://github.com/org/repo/hooks/ema_hook.py",
    "arn": "arn:aws:secretsmanager:us-east-1:1:secret:training-db",
    "callback": "Checkpoint(key='valid/loss', secret_dim=48, token=None, eos_token='</s>')",
}

# Each has "{}" where its secret stands.
TEXTS = [
    "https://{}@host/x",
    "git+https://{}:x-oauth-basic@github.com/org/repo.git@main",
    "https://x-access-token:{}@github.com/org/repo",
    "postgresql+psycopg2://me:{}@db:5432/runs",
    "redis://:{}@cache:6379/0",
    "postgresql://db/runs?user=me&password={}&sslmode=require",
    "https://b.s3.amazonaws.com/x?X-Amz-Credential={}&X-Amz-Expires=60&X-Amz-Signature={}",
    "https://b.s3.amazonaws.com/x?AWSAccessKeyId={}&Signature={}&x-amz-security-token={}",
    "https://a.blob.core.windows.net/c/x?sv=2024-11-04&sig={}&sp=r",
    "https://maps.example/api?key={}&zoom=3",
    "DefaultEndpointsProtocol=https;AccountName=a;AccountKey={};EndpointSuffix=core.windows.net",
    "Driver=x;Uid=me;Pwd={};Database=runs",
    "host=db user=me password={} dbname=runs",
    "https://hooks.slack.com/services/{}",
    "https://discord.com/api/webhooks/{}?wait=true",
    "https://api.telegram.org/bot{}",
    "Authorization: Bearer {}",
    "curl -H 'Authorization: Basic {}' -H \"X-Api-Key: {}\" https://host",
    "Cookie: {}",
    "401 for url 'https://me:{}@host/x'",
    "HF_TOKEN={} python train.py --api-key {} --lr 1 --hub_token='{}'",
    "wandb login {} && python train.py",
    "Client(api_key='{}', retries=3, auth=('me', '{}'))",
    "Store(storage_options={'key': '{}', 'secret': '{}', 'anon': False})",
    "Pool(api_keys=['{}', '{}'], name='a')",
    "Job(credentials=Login(region='eu', login='{}'), name='a')",
    "Job(credentials=Login(user=me, password={}), use_auth_token='{}')",
    '{"lr":1,"hf_token":"{}","name":"a"}',
    r'"{\"password\": \"{}\", \"name\": \"a\"}"',
    "['train.py', '--hub_token', '{}', '--lr', '1']",
    "hf:\n  token: {}\n  repo: a\n",
]


@pytest.mark.parametrize("name", SECRET_NAMES)
def test_a_name_that_marks_a_secret(name):
    assert names_secret(name)
    assert mask({"a": [{name: "hush"}]}) == {"a": [{name: "***"}]}
    command = [f"--{name}", "hush", "x", f"--{name}=hush", f"+{name}=hush"]
    assert mask_command(command) == [word.replace("hush", "***") for word in command]


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_is_kept(name):
    value = SETTINGS[name]
    for config in ({name: value}, {"model": {name: value}}, {"repr": repr({name: value})}):
        assert mask(config) == config
    command = [f"--{name}", str(value), f"--{name}={value}", f"model.{name}={value}"]
    assert mask_command(command) == command


@pytest.mark.parametrize("text", TEXTS)
def test_a_secret_inside_text(text):
    given, expected = text.replace("{}", "hush-123"), text.replace("{}", "***")
    assert mask_text(given) == expected
    assert mask({"value": given}) == {"value": expected}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("db://me:p@ss@host/x", "db://me:***@host/x"),
        ("s3://id:ab/cd+e@bucket/x", "s3://id:***@bucket/x"),
        ("Uid=me;Pwd={a;b};Port=1", "Uid=me;Pwd={***};Port=1"),
        (r"A(password='it\'s, a (b)', n=1)", "A(password='***', n=1)"),
        ("A(password='cut off", "A(password='***"),
        ("A(password=a,b&c, n=1)", "A(password=***, n=1)"),
        (f"https://chat.example/hooks/{generated(0)}", "https://chat.example/hooks/***"),
        (f"bad: hf_{generated(1, 34)}, sk-proj-{generated(2)}.", "bad: ***, ***."),
        (f"ghp_{generated(3, 36)} eyJ{generated(4)}.eyJ{generated(5)}.c2ln", "*** ***"),
        ("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n", "***\n"),
    ],
)
def test_where_a_secret_starts_and_ends(text, expected):
    assert mask_text(text) == expected


@pytest.mark.parametrize(
    "config",
    [
        {"storage_options": {"key": "hush", "secret": "hush", "token": "hush", "anon": False}},
        {"storage_options": {"key": "hush", "client_kwargs": {"region_name": "eu"}}},
        {"s3": {"key": "hush", "secret": "hush", "bucket": "b"}},
        {"wandb": {"key": "hush", "project": "p"}},
        {"keys": {"openai": "hush", "label": "y"}, "tokens": {"hf": "hush", "pad": "<pad>"}},
        {"db": {"pass": "hush"}, "login": {"user": "me", "pwd": "hush"}},
        {"dataset": {"token": "hush"}, "pooling": {"token": "cls"}},
        {"credentials": {"login": "hush", "region": "eu", "port": 1, "more": ["hush"]}},
        {"api_keys": ["hush", "hush"], "auth": ["me", "hush"]},
        {"env": [{"name": "HF_TOKEN", "value": "hush"}, {"name": "MODE", "value": "fast"}]},
        {"headers": [["Accept", "*/*"], {"Authorization": "hush"}]},
        {"args": ["--seed", 1, "--password", "hush", {"token": "hush"}]},
        {"weights": {"https://hush@host/a": 1}},
    ],
    ids=str,
)
def test_a_secret_known_by_its_place(config):
    before = copy.deepcopy(config)
    assert json.dumps(mask(config)) == json.dumps(config).replace("hush", "***")
    assert config == before


def test_a_pair_of_a_name_and_a_value():
    assert mask([["api_key", "Zq16aB3dE5"], ["lr", "Zq16aB3dE6"]]) == [
        ["api_key", "***"],
        ["lr", "Zq16aB3dE6"],
    ]
    lists_of_names = [["api_key", "wandb_api_key"], ["password", "user_name"], ["token", "label"]]
    assert mask(lists_of_names) == lists_of_names


def test_keys_that_differ_only_in_their_secret_both_stay():
    config = {"https://one@host": 1, "https://two@host": 2}
    assert mask(config) == {"https://***@host": 1, "https://***@host (2)": 2}


def test_only_a_password_can_be_a_number():
    assert mask({"password": 123456, "api_key": 3}) == {"password": "***", "api_key": 3}


@pytest.mark.parametrize(
    "command",
    [
        "--api-keys hush hush --lr 1",
        "--password -hush- -v",
        "--hub_token --lr 1 dataset.token=hush",
        "--use_auth_token hush-123 --use_auth_token train --use_auth_token lr=0.1",
        "--opts HUB.TOKEN hush SOLVER.LR 0.1",
        "hf={token:hush,repo:a} ++storage_options.key=hush data=https://hush@host/x",
        '--storage_options {"key":"hush","secret":"hush"}',
    ],
)
def test_command_lines(command):
    expected = re.sub(r"-?hush[-\d]*", "***", command)
    assert mask_command(command.split()) == expected.split()


def test_a_name_that_cannot_tell_goes_by_the_value():
    keys = [generated(seed) for seed in range(300)]
    keys += [generated(seed, 40, "0123456789abcdef") for seed in range(100)]
    keys += [str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in range(100)]
    assert sum(mask({"key": key}) != {"key": "***"} for key in keys) <= 1
    assert mask({"acme_token": "a1-b2-c3-d4"}) == {"acme_token": "***"}


@pytest.mark.parametrize("render", [repr, json.dumps, lambda x: json.dumps(json.dumps(x))])
def test_each_telling_name_is_also_found_in_text(render):
    masked = {name: mask_text(render({name: "s3cr3t"})) for name in SECRET_NAMES}
    assert masked == {name: render({name: "***"}) for name in SECRET_NAMES}


def test_a_list_of_numbers_is_kept_over_several_lines():
    text = json.dumps({"secrets": [16, 32]}, indent=4)
    assert mask_text(text) == text


@settings(max_examples=150)
@given(
    st.sampled_from(SECRET_NAMES),
    st.text(string.ascii_letters + string.digits + "+/_-=.!@#%", max_size=40),
    st.lists(st.sampled_from(sorted(SETTINGS)), max_size=4),
    st.lists(st.sampled_from([lambda x: {"inner": x}, lambda x: [1, x]]), max_size=3),
    st.sampled_from([lambda x: x, repr, json.dumps, lambda x: json.dumps(x, indent=2)]),
)
def test_only_the_secret_changes(name, tail, neighbours, wrappers, render):
    assume(not tail.lower().endswith((".json", ".pem", ".yaml", ".yml")))  # a path is kept

    def build(secret):
        # Beside a secret, `key` is taken for its id.
        config = {key: SETTINGS[key] for key in neighbours if key != "key"} | {name: secret}
        for wrap in wrappers:
            config = wrap(config)
        return {"value": render(config)}

    masking._remembered.clear()
    masked = mask(build(f"s3cr3t{tail}"))
    assert masked == build("***")
    assert mask(masked) == masked


@settings(max_examples=200)
@given(st.lists(st.lists(st.sampled_from([*"=:'\"\\ \n@/[({}),-x\udc80", "://", "password"]))))
def test_any_command_keeps_its_length(pieces):
    command = ["".join(word) for word in pieces]
    assert len(mask_command(command)) == len(command)


@dataclasses.dataclass
class Hub:
    repo: str
    token: str


class Judge(pydantic.BaseModel):
    openai_key: str
    other: pydantic.SecretStr


class Client:
    def __init__(self, api_key):
        self.api_key = api_key

    def __repr__(self):
        return f"<Client of {self.api_key}>"


def test_no_file_holds_a_secret_of_any_config_object(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hush-in-the-environment")
    monkeypatch.setattr(sys, "argv", ["t.py", "--hub_token", "hush-on-the-command-line", "--n=3"])
    hydra = {"hf": {"token": "hush-interpolated"}, "url": "https://host/${hf.token}/x"}
    config = {
        "dataclass": Hub("org/repo", "hush"),
        "namespace": argparse.Namespace(HF_READ_TOKEN=b"hush", renamed=sys.argv[2]),
        "omegaconf": OmegaConf.create({**hydra, "login": "${oc.env:SOME_API_KEY}"}),
        "pydantic": Judge(openai_key="hush", other="hush"),
        "object": Client("hush"),
        "settings": SETTINGS,
    }
    with sglog.TensorBoardLogger(training_params=config) as logger:
        logger.add_config("again", config)
        logger.add_text("command", " ".join(sys.argv))
        logger.add_text("sample", "password=as-typed")
        logger.add("args", {"hub_token": "hush", "token": "generated"})
    assert files_with("hush") == []
    assert files_with("password=as-typed") and files_with("generated")
    stored = json.loads((RUN / "config.json").read_text("utf-8"))["again"]
    assert stored["settings"] == SETTINGS
    assert stored["dataclass"] == {"repo": "org/repo", "token": "***"}
    assert stored["omegaconf"]["url"] == "https://host/***/x"
    assert stored["object"] == "<Client of ***>"
    assert manifest()["launches"][0]["command"] == ["t.py", "--hub_token", "***", "--n=3"]


def test_a_short_secret_does_not_mask_an_equal_setting():
    masked = mask({"password": "postgres", "backend": "postgres"})
    assert masked == {"password": "***", "backend": "postgres"}
