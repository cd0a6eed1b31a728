"""The HTTP interface: thin routers over the services and jobs. These are the paths that its parts share."""

import re

API = "/api/v1"
DOCS_ASSETS = "/docs/assets"
INFERENCE_PATH = re.compile(r"/v2(?:/.*)?", re.DOTALL)
PREDICT_PATH = re.compile(rf"{API}/models/([^/]+)/predict/?")
