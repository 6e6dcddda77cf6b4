"""Finds the secrets in free text: a repr, a URL, a header, a shell command or a message.

The time is linear in the text's length. Each pattern either reads a bounded stretch, or reads one
that the search then skips.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from sglog._util.secrets.names import (
    MAX_CHECKED_LENGTH,
    Suspicion,
    describes_secret,
    is_plain_word,
    is_secret,
    looks_random,
    suspicion,
)

Span = tuple[int, int]

# A quick test: text without any of these assigns no secret to a name.
_HINT = re.compile(r"key|token|secret|pass|pw|pat\b|cred|auth|bearer|cookie|jwt|hook|sig|code=")

# Credentials that their format gives away, whatever they are called.
_KNOWN_FORMAT = re.compile(
    r"(?<![A-Za-z0-9])(?:hf_[A-Za-z0-9]{30,}|gh[opsur]_[A-Za-z0-9]{30,}|github_pat_\w{30,}"
    r"|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35,}"
    r"|ya29\.[\w.-]{20,}|wandb_v1_\w{30,}|dapi[0-9a-f]{32}|gsk_[A-Za-z0-9]{40,}"
    r"|(?P<if_random>sk[-_][\w-]{20,})|(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*)"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}KEY-----|\Z)", re.DOTALL
)
_AFTER_WORD = re.compile(r"\b(?:[Bb]earer|wandb login(?: --relogin)?) +([\w.~+/=-]+)")

# What follows "://", up to the end of the URL or the start of the next.
_URL = re.compile(r"""://((?:(?!://|'[,:)\]}])[^\s"])+)""")
_AUTHORITY = re.compile(r"[^/?#]*")
# Databases and fsspec take a "/" in a password as it is. A port is not a password.
_USER_AND_PASSWORD = re.compile(r"[^/?#:\[]*:(?!:|\d+(?:[/?#,]|\Z))[^@]*@")
_TOKEN_AS_USER = ("http", "https", "ws", "wss", "redis", "rediss", "nats")
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/\w+/|hooks\.zapier\.com/hooks/|api\.telegram\.org/bot"
    r"|(?:\w+\.)?discord(?:app)?\.com/api/(?:v\d+/)?webhooks/|[\w.-]+\.office\.com/webhook\w*/"
    r"|hc-ping\.com/|(?P<if_random>[^?]*?/(?:web)?hooks?/))(?P<secret>[\w/:@.~%=-]+)"
)
_QUERY_NAMES = {
    **dict.fromkeys(["sig", "signature", "x-amz-signature", "x-goog-signature"], Suspicion.CERTAIN),
    **dict.fromkeys(["code", "rlkey"], Suspicion.LOW),
}

_ASSIGNMENT = re.compile(
    r"(?<![\w.-])(?P<name>[\w.-]{1,200})"
    r"""(?:(?P<quote>\\{0,3}['"]\]?)?[ \t]{0,80}(?P<sign>=(?!=)|:(?![:/]))[ \t]{0,80}"""
    r"""|(?P<gap>[ \t]{1,80}|\\?['"], ?))"""
)
_OPENING_QUOTE = re.compile(r"""b?(\\{0,3}['"])""")
_OPENING_BRACKET = re.compile(r"(?:[A-Za-z_][\w.]{0,80})?\(|[\[{]")
_BRACKET_OR_QUOTE = re.compile(r"""[()\[\]{}'"]""")
_FIELD_NAME = re.compile(r"""(\w+)['"]?[=:] ?b?\Z""")
_UNQUOTED = re.compile(r"""(?:(?![,;&](?:[\s'"]|\Z|[\w.-]{1,64}[=:])|\\[n'"])[^\s'"])*""")
_REST_OF_HEADER = re.compile(r"""(?:(?!\\[rn'"])[^\r\n'"])*""")
_AUTH_SCHEME = re.compile(r"(?i)(?:basic|bearer|token|apikey|api-key|key|bot|digest|negotiate) +")
_BESIDE_KEY = re.compile(r"""\bsecret\\?['"]?\s?[=:]|storage_options""")


def find_secrets(text: str) -> Iterator[Span]:
    """Yield the start and end of each secret in `text`, in no order. Spans may overlap."""
    for match in _KNOWN_FORMAT.finditer(text):
        if not match["if_random"] or looks_random(match[0]):
            yield match.span()
    if "://" in text:
        for match in _URL.finditer(text):
            scheme = re.split(r"\W", text[max(0, match.start() - 16) : match.start()])[-1]
            for start, end in _in_url(scheme.lower(), match[1]):
                yield match.start(1) + start, match.start(1) + end
    if "wandb login" in text or "earer " in text:
        for match in _AFTER_WORD.finditer(text):
            if is_secret(Suspicion.MEDIUM, match[1].rstrip(".")) and match[1][0] != "-":
                yield match.span(1)
    if _HINT.search(text.lower()):
        yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
        yield from _in_assignments(text)


def _in_url(scheme: str, url: str) -> Iterator[Span]:
    """Find the credentials before the host, and a webhook's path. `url` starts after "://"."""
    at = _match_end(_AUTHORITY, url, 0)
    at = url.rfind("@", 0, at)
    if at < 0 and (match := _USER_AND_PASSWORD.match(url)):
        at = match.end() - 1
    if at > 0 and not url.startswith("sha256:", at + 1):  # not an image@sha256:digest
        user, _, password = url[:at].partition(":")
        has_password = password not in ("", "x-oauth-basic")
        if has_password and is_secret(Suspicion.PASSWORD, password):
            yield len(user) + 1, at
        if scheme in _TOKEN_AS_USER and not has_password:
            if user != "git" and is_secret(Suspicion.CERTAIN, user):
                yield 0, len(user)
        elif looks_random(user) and not scheme.startswith(("abfs", "wasb")):  # Azure container
            yield 0, len(user)
    hook = _WEBHOOK.match(url, at + 1)
    if hook and (not hook["if_random"] or looks_random(hook["secret"])):
        yield hook.span("secret")


def _in_assignments(text: str) -> Iterator[Span]:
    """Find the secrets in `name=value`, `"name": "value"`, `Name: value` and `--name value`."""
    position = brackets_end = 0
    while match := _ASSIGNMENT.search(text, position):
        position = match.end()
        if not (level := _assignment_suspicion(text, match)):
            continue
        if quote := _OPENING_QUOTE.match(text, position):
            start = quote.end()
            end = _closing_quote(text, start, quote[1], start + MAX_CHECKED_LENGTH)
            if is_secret(level, text[start:end]):
                position = _closing_quote(text, start, quote[1], len(text))
                yield start, position
        elif level > Suspicion.HIGH and (bracket := _OPENING_BRACKET.match(text, position)):
            if position >= brackets_end:  # else an outer pair has been searched already
                spans, brackets_end = _in_brackets(text, bracket.end(), level)
                yield from spans
        elif match["name"].lower().endswith("auth") and text.startswith(("('", '("'), position):
            spans, position = _in_brackets(text, position + 1, Suspicion.PASSWORD)
            yield from spans[1:]  # a user and a password
        elif span := _unquoted_secret(text, match, level):
            position = span[1]
            yield span


def _assignment_suspicion(text: str, match: re.Match[str]) -> Suspicion:
    """Return the suspicion of an assignment's name, given the text around it."""
    name, start, end = match["name"], match.start(), match.end()
    before = text[start - 1 : start]
    if match["gap"]:
        is_flag = name.startswith("--") and not text.startswith(("--", "'--", '"--'), end)
        return flag_suspicion(name) if is_flag else Suspicion.NONE
    if match["sign"] == ":" and not match["quote"] and before in ("/", ":"):
        return Suspicion.NONE  # a URL's user, or part of an ARN
    if before in ("?", "&", ";") and name.lower() in _QUERY_NAMES:
        return _QUERY_NAMES[name.lower()]
    if name == "key":
        if before in ("?", "&") and text.find("/", end, end + 32) < 0:
            return Suspicion.MEDIUM
        if _BESIDE_KEY.search(text, max(0, start - 120), end + 120):
            return Suspicion.HIGH
    if before == ";" and name.lower() == "pwd":  # ODBC
        return Suspicion.PASSWORD
    if name.lower() == "sharedaccesssignature":
        return Suspicion.CERTAIN
    if before == "/" and match["quote"]:  # a flattened key, such as 'wandb/key'
        opening = text.rfind(match["quote"].strip("\\]"), max(0, start - 200), start)
        if opening >= 0:
            return max(suspicion(name), suspicion(text[opening + 1 : match.end("name")]))
    return suspicion(name)


def flag_suspicion(flag: str) -> Suspicion:
    """Return the suspicion of the word after a flag. After a switch, it may be no value at all."""
    level = suspicion(flag)
    is_switch = re.match(r"-+(?:use|no|with|without|ask|enable|disable)[-_]", flag)
    return min(level, Suspicion.MEDIUM) if is_switch else level


def _unquoted_secret(text: str, match: re.Match[str], level: Suspicion) -> Span | None:
    """Return the span of the unquoted value that follows a name, if it is a secret."""
    name, start = match["name"].lower(), match.end()
    if name.endswith("authorization") and (scheme := _AUTH_SCHEME.match(text, start)):
        start, level = scheme.end(), Suspicion.PASSWORD
    pattern = _REST_OF_HEADER if name.endswith("cookie") and match["sign"] == ":" else _UNQUOTED
    end = _match_end(pattern, text, start, start + MAX_CHECKED_LENGTH)
    value = _without_closing(text[start:end])
    if not is_secret(level, value) or (level <= Suspicion.HIGH and re.search(r"[({\[]", value)):
        return None
    if match["sign"] == ":" and start == match.end() and _is_prose(text, match, value):
        return None
    end = _match_end(pattern, text, start)
    return start, start + len(_without_closing(text[start:end]))


def _without_closing(value: str) -> str:
    """Strip from a value the closing brackets that belong to the text around it."""
    return value if value.startswith(("<", "[", "${")) else value.rstrip(")]}>")


def _is_prose(text: str, match: re.Match[str], value: str) -> bool:
    """Return whether a `name: value` is prose, as in "the secret: be kind", and not YAML."""
    if match["quote"] or not match[0].endswith(" ") or not is_plain_word(match["name"]):
        return False
    before = text[max(0, match.start() - 80) : match.start()].rstrip(" \t-")
    after = text[match.end() + len(value) : match.end() + len(value) + 1]
    stands_alone = before[-1:] in ("", "\n", "{", ",") and after in ("", "\n", "\r", "}", ",")
    return not stands_alone and is_plain_word(value.rstrip(".,!?"))


def _in_brackets(text: str, start: int, level: Suspicion) -> tuple[list[Span], int]:
    """Return the secrets in a list, dict or repr with a suspicious name, and where it ends.

    They are its quoted values. If it has no quotes, as in ODBC's `Pwd={...}`, it is one secret.
    """
    spans, depth, position, has_quotes = [], 1, start, False
    while depth and (match := _BRACKET_OR_QUOTE.search(text, position)):
        position = match.end()
        if match[0] in "'\"":
            has_quotes = True
            quote = "\\" + match[0] if text[match.start() - 1] == "\\" else match[0]
            end = _closing_quote(text, position, quote, len(text))
            field = _FIELD_NAME.search(text, max(start, match.start() - 40), match.start())
            is_value = not text.startswith(":", end + len(quote))
            is_harmless = field and describes_secret(field[1])
            if is_value and not is_harmless and is_secret(level, text[position:end]):
                spans.append((position, end))
            position = end + len(quote)
        else:
            depth += 1 if match[0] in "([{" else -1
    end = len(text) if depth else position - 1
    is_one_value = not has_quotes and text[start - 1] != "("
    if is_one_value and is_secret(level, text[start:end]):
        spans.append((start, end))
    return spans, end


def _closing_quote(text: str, start: int, quote: str, limit: int) -> int:
    """Return where a quoted value ends: at its quote, or else at the line's end or at `limit`."""
    escaped = re.escape(quote)
    return _match_end(re.compile(rf"(?:(?!{escaped})(?:\\.|[^\n]))*"), text, start, limit)


def _match_end(pattern: re.Pattern[str], text: str, start: int, limit: int | None = None) -> int:
    match = pattern.match(text, start, len(text) if limit is None else limit)
    return match.end() if match else start
