"""Claims jobs, runs each in a child process and publishes the result."""
