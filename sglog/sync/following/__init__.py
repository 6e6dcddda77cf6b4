"""`sglog sync --follow`: sending live runs from a process that only shares their folders.

A `Follower` finds the runs. A `FollowedRun` watches each one's job, and gives each destination that
lacks something a `Turn`: the job's own `Mirror` or `Uploader`, fed from a `LiveRun`. A follower
never takes a folder's lock, and changes none of the files that the job writes.
"""

from sglog.sync.following.follower import Follower
from sglog.sync.following.live_run import LiveRun
from sglog.sync.following.plan import Event, Plan, Target

__all__ = ["Event", "Follower", "LiveRun", "Plan", "Target"]
