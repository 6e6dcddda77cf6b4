"""The store for S3, and for anything that speaks its protocol.

It makes boto3's calls itself, and not through boto3's transfer manager. The manager's threads
refuse work once the main thread has ended, it discards all parts of an upload when one fails, and
it holds the parts of an open file in memory.
"""

from sglog.storage.s3.store import S3Store

__all__ = ["S3Store"]
