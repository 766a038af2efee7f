"""The front ends, which show a job and put its questions to a person if there is one."""
