"""A folder for each task, and what the tasks share. docs/extending.md shows how to add one."""
