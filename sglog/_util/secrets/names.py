"""Decides whether a named value is a secret.

A name alone often cannot tell: `key` holds a metric's name as often as a credential. So a name
gives a `Suspicion`, which says how much the value must look like a credential to count as one.
"""

from __future__ import annotations

import enum
import functools
import re


class Suspicion(enum.IntEnum):
    """How strongly a name suggests a secret, and so which values under it count as one."""

    NONE = 0  # `lr`, `pad_token`, `sort_key`: no value
    LOW = 1  # `key`, `foo_key`: one that looks random
    MEDIUM = 2  # `foo_token`: also other ASCII text without spaces, unless it is a word or two
    HIGH = 3  # `token`: any text but a vocabulary's token
    CERTAIN = 4  # `api_key`: any text
    PASSWORD = 5  # `password`: a number too


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_PASSWORDS = _word_set("password passwords passwd passphrase passphrases passcode")
_SECRETS = _word_set("secret secrets credential credentials creds authorization")
_SECRETS_IF_LAST = _word_set("bearer cookie cookies jwt webhook webhooks")
# Before "key" or "token", these make a credential: who issues it, or what it is for.
_SERVICES = _word_set(
    """anthropic aws azure bitbucket claude clearml cloudflare cohere comet dagshub databricks
    datadog deepseek discord docker dropbox fireworks gcp gcs gemini gh github gitlab google groq
    hf hub huggingface huggingfacehub kaggle langchain langsmith minio mistral mlflow modelscope
    neptune ngc ngrok npm openai openrouter pinecone pypi replicate roboflow sendgrid sentry slack
    stripe swanlab telegram together twilio vault wandb"""
)
_PURPOSES = _word_set(
    """access account api auth authentication bearer consumer decryption deploy
    encryption hmac jwt licence license oauth private sas secret security signing ssh subscription
    webhook"""
)
_TOKEN_PURPOSES = _word_set("app bot ci client identity refresh registry service session tracking")
_DATABASES = _word_set("db database ftp mail mongo mysql pg postgres proxy redis smtp sql")
# These tell one credential from another, as in HF_READ_TOKEN and API_KEY_PROD.
_ROLES = _word_set(
    """admin backup dev my personal primary prod production read readonly ro root rw secondary
    staging test user v write"""
)
_ENCODINGS = _word_set("b64 base64 hex json str string value")
# Before "key" or "token", these make a setting, though its value may be a hash.
_SETTINGS = _word_set(
    """answer assistant audio begin blank bos cache checkpoint class cls dataset delimiter end eos
    eot experiment hash image init initializer input instance label lang language mask metric
    monitor object output pad padding partition placeholder prefix prng prompt public rng run
    sample scene sep separator sort special start stop suffix target task text trigger unk video"""
)
# At the end of a name, these describe a secret without holding it, as in `api_key_env`.
_DESCRIPTIONS = _word_set(
    """activation arn column dim dir encoder env field file filename fn format header id len
    length loss method mode model name names path policy provider region scheme size source type
    uri url var variable"""
)
# The last words of names that the word sets above would misjudge.
_ENDINGS = {
    ("access", "key", "id"): Suspicion.CERTAIN,
    ("auth", "header"): Suspicion.CERTAIN,
    ("authorization", "header"): Suspicion.CERTAIN,
    ("sse", "customer", "key"): Suspicion.CERTAIN,
    ("storage", "options", "key"): Suspicion.CERTAIN,  # fsspec's name for a key's id
    ("webhook", "url"): Suspicion.CERTAIN,
    ("secret", "id"): Suspicion.LOW,
    ("mlflow", "keys"): Suspicion.LOW,  # the metrics to send there
    ("wandb", "keys"): Suspicion.LOW,
}
_QUALIFIERS = _SERVICES | _PURPOSES | _TOKEN_PURPOSES
_SUFFIXES = _ROLES | _ENCODINGS | _SERVICES

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_GLUED = re.compile(r"(.+?)(password|passwd|secret|token|keys?)")
_TWO_WORD_SERVICES = re.compile(r"(?i)open_?ai|hugging_?face|git_?(?:hub|lab)|deep_?seek")
_MAX_NAME = 200

_NUMBER = re.compile(
    r"[-+]?(?:\d{1,6}|\d{0,9}\.\d{1,20})(?:e[-+]?\d{1,3})?(?:[mnu]?s|%)?"
    r"|\[?[\d.-]{1,6}(?:,\s*[\d.-]{1,6})+\]?"
)
_METRIC = re.compile(r"(?:train|val|valid|validation|eval|test)/[\w/@.-]+")
# What is written in place of a secret: a blank, a variable, or the file that holds it.
_PLACEHOLDER = re.compile(
    r"(?i:|none|null|true|false|anon|auto|default|google_default)|\*+|\?\?\?"
    r"|\$\{[\w.:]+\}|\$[A-Z]+_[A-Z_]+"
    r"|[\w~./-]+\.(?:json|pem|ya?ml)|[~.]{1,2}/[\w./-]+"
    r"|/(?:Users|data|etc|home|mnt|opt|root|run|scratch|tmp|var|workspace)/[\w./-]*"
)
_VOCABULARY_TOKEN = re.compile(
    r"<.*>|\[[^'\"]*\]|[\W_]+|[\u2581\u0120].*|[#A-Za-z ]+:"
    r"|(?i:bos|bpe|char|cls|eos|first|last|mean|pad|user|word)"
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}")
_FEW_WORDS = re.compile(r"[\W_]*(?:[A-Za-z][A-Za-z_]{0,14}[\W_]*)?")
_CREDENTIAL_CHARACTERS = re.compile(r"[!#-&*-;=?-Z^_a-z|~]{8,}")
_HEX_OR_UUID = re.compile(r"(?i)[0-9a-f]{24}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{12,}")
_FILE_NAME = re.compile(r"\.[a-z][a-z0-9]{1,10}\Z")
_UNPRONOUNCEABLE = re.compile(r"(?i)\A[^aeiouy]*\Z|[^aeiouy]{5}")
MAX_CHECKED_LENGTH = 256  # a value is judged by this many characters


def suspicion(name: str) -> Suspicion:
    """Return how strongly a name, such as `hf.token` or `--hub-token`, suggests a secret."""
    return _suspicion(name[-_MAX_NAME:])


@functools.lru_cache(maxsize=4096)
def _suspicion(name: str) -> Suspicion:
    words = _split_name(name)
    if not words:
        return Suspicion.NONE
    if level := _ENDINGS.get(tuple(words[-3:])) or _ENDINGS.get(tuple(words[-2:])):
        return level
    if words[-1] in _DESCRIPTIONS:
        return Suspicion.NONE
    suffixes = []
    while len(words) > 1 and words[-1] in _SUFFIXES:
        suffixes.append(words.pop())
    *before, last = words
    before = [word for word in suffixes if word in _SERVICES] + before
    if last in ("token", "tokens", "key", "keys"):
        is_bare = re.split("[./]", name)[-1].strip("+-_").lower() == "token"
        return _key_or_token(before, last, is_bare)
    if last in _PASSWORDS:
        return Suspicion.PASSWORD
    if last in _SECRETS or last in _SECRETS_IF_LAST:
        return Suspicion.CERTAIN
    if last in ("pass", "pwd", "pw", "pat"):  # but not `forward_pass`, or the shell's PWD
        if before and (before[-1] in _DATABASES | _SERVICES or before[-1] in ("admin", "root")):
            return Suspicion.CERTAIN
        return Suspicion.MEDIUM if not before and name != "PWD" else Suspicion.NONE
    if last == "auth":
        return Suspicion.MEDIUM
    if _PASSWORDS.intersection(before) or re.search(
        r"\b(?:api|access|private|secret) key\b", " ".join(before)
    ):
        return Suspicion.CERTAIN
    return Suspicion.LOW if _SECRETS.intersection(before) else Suspicion.NONE


def _split_name(name: str) -> list[str]:
    """Split a name into lower-case words, with `apikey` and `PGPASSWORD` as two each."""
    name = _TWO_WORD_SERVICES.sub(lambda match: f"_{match[0].replace('_', '').lower()}_", name)
    words: list[str] = []
    for word in map(str.lower, _WORD.findall(name)):
        glued = _GLUED.fullmatch(word)
        is_two = glued and (glued[1] in _QUALIFIERS or glued[2] in _PASSWORDS)
        words += glued.groups() if glued and is_two else [word]
    return words


def _key_or_token(before: list[str], last: str, is_bare: bool) -> Suspicion:
    """Judge a name that ends in "key" or "token" by the words before that.

    `is_bare` says that its last component is just "token", as in `dataset.token`.
    """
    qualifier = next((word for word in reversed(before) if word not in _ROLES), "")
    if qualifier in _SETTINGS and not is_bare:  # `dataset.token` is an access token
        return Suspicion.NONE
    if qualifier in _SERVICES or qualifier in _PURPOSES or qualifier in _SECRETS:
        return Suspicion.CERTAIN
    if last != "token":
        return Suspicion.LOW
    if is_bare or qualifier in _TOKEN_PURPOSES or _SERVICES.intersection(before):
        return Suspicion.HIGH
    return Suspicion.HIGH if before and not qualifier else Suspicion.MEDIUM


def describes_secret(name: str) -> bool:
    """Return whether a name, such as `region` or `path`, is harmless even among credentials."""
    words = _split_name(name[-_MAX_NAME:])
    return bool(words) and words[-1] in _DESCRIPTIONS and not suspicion(name)


def is_secret(level: Suspicion, value: str) -> bool:
    """Return whether `value` is a secret, under a name whose suspicion is `level`."""
    value = value[:MAX_CHECKED_LENGTH].strip()
    if not level or _PLACEHOLDER.fullmatch(value):
        return False
    if level is Suspicion.PASSWORD:
        return True
    if _NUMBER.fullmatch(value) or _METRIC.fullmatch(value):
        return False
    if level is Suspicion.CERTAIN:
        return True
    if level is Suspicion.HIGH:
        return not _VOCABULARY_TOKEN.fullmatch(value)
    if value.startswith(("b'", 'b"')):  # the repr of bytes
        value = value[2:-1]
    if not _CREDENTIAL_CHARACTERS.fullmatch(value):
        return False
    if level is Suspicion.MEDIUM:
        return not _FEW_WORDS.fullmatch(value) or looks_random(value)
    return looks_random(value) and not _FILE_NAME.search(value)


def is_plain_word(text: str) -> bool:
    """Return whether `text` is one word as prose has it: lower-case, capitalised or upper-case."""
    return bool(_PLAIN_WORD.fullmatch(text))


def looks_random(text: str) -> bool:
    """Return whether text holds a long generated stretch, rather than words and numbers."""
    text = text[:MAX_CHECKED_LENGTH]
    if _HEX_OR_UUID.search(text):
        return True
    for run in _LONG_RUN.findall(text):
        if run.isdigit() or (run.isalpha() and (run.islower() or run.isupper())):
            continue
        words = [word for word in _WORD.findall(run) if len(word) > 2]
        readable = sum(len(word) for word in words if not _UNPRONOUNCEABLE.search(word))
        if readable < len(run) * (0.55 if len(run) < 24 else 0.7):
            return True
    return False
