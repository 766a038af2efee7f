"""Show a job, and put its questions to a person if there is one."""
