"""A stand-in for ClearML's API and file servers, on loopback.

It checks each request against the schema that the client ships for it. Its other rules, such as
which events replace one another and when a task can change, follow the open-source server.
"""

import contextlib
import copy
import functools
import json
import logging
import re
import threading
import time
import uuid
from urllib.parse import unquote, urlsplit

import flask
import jsonschema
import jwt
from clearml.backend_api.services import v2_23
from clearml.backend_api.services.v2_23 import events, projects, tasks  # noqa: F401
from werkzeug.serving import make_server

ACCESS_KEY, SECRET_KEY = "DUMMYACCESS", "dummy-secret-of-the-tests"
SINGLE_VALUE = -(2**31)
# For a script that makes a `Task` itself. The client has no setting that turns the check off.
NO_UPDATE_CHECK = """
from clearml.utilities.check_updates import CheckPackageUpdates
CheckPackageUpdates.check_new_package_available = lambda only_once=False: None
"""
_SIGNING_KEY = "the stand-in signs its tokens with this"
_EVENTS = {
    "training_stats_scalar": events.MetricsScalarEvent,
    "training_debug_image": events.MetricsImageEvent,
    "plot": events.MetricsPlotEvent,
    "log": events.TaskLogEvent,
}
_UNLISTED = ("model_event", "method", "allow_locked")  # the client adds these to its schemas
_STATUSES = {"started": "in_progress", **{s: s for s in ("completed", "failed", "stopped")}}
logging.getLogger("werkzeug").setLevel(logging.ERROR)


class BadRequest(Exception):
    pass


def token():
    claims = {"api_version": "2.23", "exp": time.time() + 86400, "identity": {"user": "tester"}}
    return jwt.encode(claims, _SIGNING_KEY)


@functools.cache
def _validator(schema_owner):
    definitions = {"log_level_enum": {"enum": list(events.LogLevelEnum.__members__)}}  # left out
    return jsonschema.Draft7Validator({"definitions": definitions, **schema_owner._schema})


def _request_class(endpoint):
    service, action = endpoint.split(".")
    (cls,) = [cls for cls in getattr(v2_23, service).response_mapping if cls._action == action]
    return cls


def _not_json(constant):
    raise BadRequest(f"{constant} is not JSON")


class Task(dict):
    """A task's fields, and what has been sent to it."""

    def __init__(self, server, fields):
        super().__init__(id=uuid.uuid4().hex, status="created", execution={"artifacts": []})
        self.update(fields)
        self.server, self.events = server, {}

    def reset(self):
        self.update(status="created", runtime={}, execution={"artifacts": []})
        self.events = {}

    def found(self, **wanted):
        with self.server.lock:
            held = [e for e in self.events.values() if wanted.items() <= e.items()]
        return sorted(held, key=lambda event: (event.get("iter", 0), event["timestamp"]))

    def points(self, name, line=None):
        held = self.found(type="training_stats_scalar", metric=name, variant=line or name)
        return [(event["iter"], event["value"]) for event in held]

    def samples(self, name, variant=None):
        held = self.found(type="training_debug_image", metric=name, variant=variant or name)
        return [(event["iter"], self.server.file(event["url"])) for event in held]

    def plots(self, name):
        held = self.found(type="plot", metric=name)
        return [json.loads(event["plot_str"], parse_constant=_not_json) for event in held]

    @property
    def console(self):
        return [(event["level"], event["msg"]) for event in self.found(type="log")]

    @property
    def single_values(self):
        return {e["variant"]: e["value"] for e in self.found(metric="Summary", iter=SINGLE_VALUE)}

    @property
    def params(self):
        sections = self.get("hyperparams", {}).values()
        return {f"{p['section']}/{p['name']}": p["value"] for s in sections for p in s.values()}

    @property
    def artifacts(self):
        return {artifact["key"]: artifact["uri"] for artifact in self["execution"]["artifacts"]}

    def artifact(self, key):
        return self.server.file(self.artifacts[key])


class ClearMLServer:
    """Set these at any time.

    Attributes:
        refuse: Is given each endpoint, or "upload", and the body. It may return an HTTP status.
        lose_answer: The same, but the request is carried out first.
    """

    def __init__(self, tls=None):
        self.lock = threading.RLock()
        self.clear()
        app = flask.Flask(__name__)
        for rule in ("/", "/<path:path>"):
            app.add_url_rule(rule, "all", self._respond, methods=["GET", "POST"])
        self._http = make_server("127.0.0.1", 0, app, threaded=True, ssl_context=tls)
        self.port = self._http.server_port

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()

    def env(self):
        """The variables that send a client here."""
        url = f"http://127.0.0.1:{self.port}"
        hosts = {f"CLEARML_{name}_HOST": url for name in ("API", "WEB", "FILES")}
        return {**hosts, "CLEARML_API_ACCESS_KEY": ACCESS_KEY, "CLEARML_API_SECRET_KEY": SECRET_KEY}

    def clear(self):
        self.tasks, self.projects, self.files = {}, {}, {}
        self.requests, self.invalid = [], []
        self.refuse = self.lose_answer = lambda endpoint, body: None

    @property
    def task(self):
        """The only task."""
        (task,) = self.tasks.values()
        return task

    def add_task(self, **fields):
        task = Task(self, fields)
        self.tasks[task["id"]] = task
        return task

    def file(self, url):
        return self.files[unquote(urlsplit(url).path).lstrip("/")]

    def _respond(self, path=""):
        request, endpoint = flask.request, re.sub(r"^v[\d.]+/", "", path)
        if not re.fullmatch(r"\w+\.\w+", endpoint):
            endpoint = "download" if path else "upload"
        if endpoint == "upload":
            body = {name.lstrip("/"): file.read() for name, file in request.files.items()}
        else:
            body = request.get_data()
        if not self._is_authorized(endpoint):
            return self._answer(401, message="Unauthorized (invalid credentials)")
        if status := self.refuse(endpoint, body):
            return self._answer(status, message="refused")
        if endpoint == "download":
            return (self.files[path], 200) if path in self.files else ("", 404)
        try:
            with self.lock:
                self.requests.append(endpoint)
                data = copy.deepcopy(self._carry_out(endpoint, body))
        except BadRequest as error:
            return self._answer(400, message=str(error))
        except Exception as error:
            self.invalid.append(f"{endpoint}: {error!r:.500}")
            return self._answer(400, message="invalid")
        return self._answer(self.lose_answer(endpoint, body) or 200, data)

    def _answer(self, status, data=None, message="OK"):
        meta = {"id": "1", "trx": "1", "result_code": status, "result_subcode": 0}
        endpoint = {"name": "", "requested_version": "2.23", "actual_version": "2.23"}
        meta |= {"result_msg": message, "endpoint": endpoint, "error_stack": ""}
        return {"meta": meta, "data": data or {}}, status

    def _is_authorized(self, endpoint):
        login = flask.request.authorization
        if login and login.type == "basic" and endpoint == "auth.login":
            return (login.username, login.password) == (ACCESS_KEY, SECRET_KEY)
        with contextlib.suppress(jwt.InvalidTokenError):
            return login and jwt.decode(login.token, _SIGNING_KEY, ["HS256"])

    def _carry_out(self, endpoint, body):
        if endpoint == "upload":
            return self.files.update(body)
        if endpoint == "auth.login":
            return {"token": token()}
        items = [json.loads(line, parse_constant=_not_json) for line in body.splitlines()]
        if endpoint == "events.add_batch":
            assert flask.request.content_type == "application/json-lines"
            return self._add_events(items)
        (fields,) = items
        self._validate(_request_class(endpoint), fields)
        action = endpoint.partition(".")[2]
        if action in _STATUSES:
            task, usual = self._task(fields), "created" if action == "started" else "in_progress"
            if not fields.get("force") and task["status"] not in (usual, _STATUSES[action]):
                raise BadRequest("Invalid status change")
            task["status"] = _STATUSES[action]
            return {"updated": 1, "fields": {"status": _STATUSES[action]}}
        return getattr(self, f"_{endpoint.replace('.', '_')}")(fields)

    def _validate(self, cls, fields):
        _validator(cls).validate(fields)
        assert fields.keys() <= {*cls._schema["properties"], *_UNLISTED}, list(fields)

    def _task(self, fields):
        if fields["task"] not in self.tasks:
            raise BadRequest("Invalid task id")
        return self.tasks[fields["task"]]

    def _add_events(self, items):
        for event in items:
            self._validate(_EVENTS[event["type"]], event)
            assert abs(event.get("value", 0)) <= 3.4028235e38, "the index holds float32"
            if (task := self._task(event))["status"] == "published":
                raise BadRequest("Events not added")
            parts = [
                str(event[key]) for key in ("iter", "metric", "variant", "key") if key in event
            ]
            is_line = event["type"] == "log"
            task.events[uuid.uuid4() if is_line else (event["type"], "-".join(parts))] = event
        return {"added": len(items), "errors": 0, "errors_info": {}}

    def _events_get_task_log(self, fields):
        assert fields["navigate_earlier"] is False
        lines = self._task(fields).found(type="log")
        later = [line for line in lines if line["timestamp"] > fields["from_timestamp"]]
        return {"events": later[: fields["batch_size"]]}

    def _projects_get_all(self, fields):
        pattern, ids = fields.get("name", ""), fields.get("id", self.projects)
        held = [self.projects[key] for key in ids]
        return {"projects": [p for p in held if re.search(pattern, p["name"], re.IGNORECASE)]}

    def _projects_get_by_id(self, fields):
        return {"project": self.projects[fields["project"]]}

    def _projects_create(self, fields):
        name = "/".join(part.strip() for part in fields["name"].split("/") if part)
        if len(name) < 3 or name in [project["name"] for project in self.projects.values()]:
            raise BadRequest("Validation error")
        key = uuid.uuid4().hex
        self.projects[key] = {**fields, "id": key, "name": name}
        return {"id": key}

    def _tasks_create(self, fields):
        if len(fields["name"].strip()) < 3:
            raise BadRequest("Validation error")
        return {"id": self.add_task(**fields)["id"]}

    def _tasks_get_all(self, fields):
        held = list(self.tasks.values())
        for key in fields.keys() & {"id", "project", "status"}:
            held = [task for task in held if task.get(key) in fields[key]]
        if match := fields.get("_all_"):
            (key,) = match["fields"]
            held = [task for task in held if re.search(match["pattern"], task.get(key, ""))]
        wanted = {"id", *(name.partition(".")[0] for name in fields.get("only_fields", ()))}
        return {"tasks": [{key: task[key] for key in wanted if task.get(key)} for task in held]}

    def _tasks_get_by_id(self, fields):
        return {"task": dict(self._task(fields))}

    def _tasks_edit(self, fields):
        task = self._task(fields)
        assert fields.get("force") or task["status"] == "created"
        for section, params in fields.get("hyperparams", {}).items():
            if not all(key.strip() for key in (section, *params)):
                raise BadRequest("Empty key is not allowed")
        task.update({key: fields[key] for key in fields.keys() - {"task", "force"}})
        return {"updated": 1}

    def _tasks_ping(self, fields):
        return {}

    _tasks_set_requirements = _tasks_update = _tasks_ping

    def _tasks_add_or_update_artifacts(self, fields):
        task = self._task(fields)
        if task["status"] not in ("created", "in_progress"):
            raise BadRequest("Invalid task status")
        artifacts = [*task["execution"]["artifacts"], *fields["artifacts"]]
        task["execution"]["artifacts"] = [*{item["key"]: item for item in artifacts}.values()]
        return {"updated": 1}
