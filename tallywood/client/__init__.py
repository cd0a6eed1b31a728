"""The service's HTTP API as Python calls. Described in docs/client.md."""

from tallywood.client.errors import ClientError, JobFailed, ServiceError, Unreachable
from tallywood.client.remote_model import RemoteModel
from tallywood.client.service import Client

__all__ = ["Client", "ClientError", "JobFailed", "RemoteModel", "ServiceError", "Unreachable"]
