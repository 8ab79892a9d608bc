"""Let the project's packages choose among the stacks that the targets can run, and say what they chose or why not."""
