"""`Backend`, the parts that the built-in backends share, and a folder for each service.

A service's folder builds on these modules, and holds only what is particular to that service:

- `sender`: routes records by a table of kinds, gathers configs, and picks the files to send.
- `remote_cursor`: resumes from the position that the service says it has reached.
- `resuming`: a backend and a sender built on those two, which send numbers before files.
- `rows`: gathers the values of a step into a row, and sends rows in batches.
- `halving`: finds the items for which a batch is refused.
- `urls`: keeps a URL's credentials out of stored state and messages.
- `id_file`: remembers which of the service's runs a run folder goes to.
- `access`: checks the client and the login at the start, and tells a refusal from an outage.
- `origin`: says when, by whom and from what command the run was made.
- `upload_queue`: holds files and media back until the numbers have been sent.
- `client_process`: runs a client that patches other libraries in a process of its own.
- `web_page`: gives the link that a notebook shows.

`webhook` is the backend behind the option `alert_webhook`.
"""

from sglog.backends.base import Backend, BusyError, IncompleteRunError, RunInfo, StartOver
from sglog.backends.web_page import HasWebPage

__all__ = ["Backend", "BusyError", "HasWebPage", "IncompleteRunError", "RunInfo", "StartOver"]
