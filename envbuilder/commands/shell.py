"""`shell`: start the user's own shell in an environment."""

from envbuilder.commands.run import Launch, run
from envbuilder.environment.launch import shell_command


def shell(target: Launch) -> int:
    """Start the shell, and return its exit status. On POSIX it replaces this process."""
    return run(target, shell_command(target.installation.generation.prefix))
