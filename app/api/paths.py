"""Paths that more than one module must agree on."""

import re

API = "/api/v1"
DOCS_ASSETS = "/docs/assets"
INFERENCE_PATH = re.compile(r"/v2(?:/.*)?", re.DOTALL)
PREDICT_PATH = re.compile(rf"{API}/models/([^/]+)/predict")
