"""`sglog sync --follow`: sending live runs from a process that only shares their folders.

A `Follower` finds the runs. A `FollowedRun` watches each one's job, and gives each destination that
lacks something a `Turn`: the job's own `Mirror` or `Uploader`, fed from a `ReadOnlyRunFolder`.
A follower never takes a folder's lock, and changes none of the files that the job writes.
"""

from sglog.sync.following.follower import Follower
from sglog.sync.following.plan import Event, Plan, Target
from sglog.sync.following.read_only_folder import ReadOnlyRunFolder

__all__ = ["Event", "Follower", "Plan", "ReadOnlyRunFolder", "Target"]
