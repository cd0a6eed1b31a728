"""Work that outlasts a request.

Each kind of job is a module with its request, a `submit` that checks and queues it in the API's process, and a
`handle` that does it in a worker's child process.
"""
