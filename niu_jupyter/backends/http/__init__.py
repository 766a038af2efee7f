"""HTTP for the backends that need it: requests, their failures, and a record of both."""
