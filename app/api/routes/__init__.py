"""One router for each resource under /api/v1. A route translates and delegates."""
