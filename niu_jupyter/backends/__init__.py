"""The only code that knows how an agent is reached, and which protocol it speaks.

`base` defines a backend, and `registry` picks one for a profile. `niucore/`, `ndjson/` and `agui/`
each speak one protocol, over `http/`. `local/` runs a model or an agent in the kernel. `payloads`,
`deltas` and `tapes` are helpers that they share.
"""
