"""`envbuilder check`."""

import functools
from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.commands.check import CheckResult, StackText, check, check_file
from envbuilder.selection.wishes import parse_framework


@click.command("check")
@click.argument("path", metavar="[FILE]", required=False, type=options.FILE)
@machine_options
@options.gathered(
    "typed",
    StackText,
    click.option("--tf", metavar="VERSION", help="TensorFlow, such as 2.10.1."),
    click.option("--torch", metavar="VERSION", help="PyTorch, such as 2.7.1 or 2.7.1+cu126."),
    click.option("--jax", metavar="VERSION", help="JAX, such as 0.6.2."),
    click.option("--cuda", metavar="VERSION", help="The toolkit, not the CUDA that nvidia-smi shows."),
    click.option("--cudnn", metavar="VERSION", help="cuDNN, such as 8.1."),
    click.option("--python", metavar="VERSION", help="Python, such as 3.10."),
    click.option("--source", metavar="pypi|conda|custom", help="Whose build of TensorFlow."),
)
@click.option(
    "--framework", "named", multiple=True, metavar="NAME", help="Judge only this one of a file's. Repeatable."
)
@options.why
@options.as_json
def command(
    path: Path | None, machine: MachineFlags, typed: StackText, named: tuple[str, ...], why: bool, as_json: bool
) -> int:
    """Judge a combination of versions, or a dependency file or lock."""
    stack = typed.parse()
    source, frameworks = machine.source(), [parse_framework(name) for name in named]
    result = check_file(source, path, stack, frameworks) if path else check(source, stack, frameworks)
    display.show(result, as_json, functools.partial(_show_verdict, why=why))
    return result.exit_code


def _show_verdict(result: CheckResult, why: bool) -> None:
    display.say(str(result.stack), f"{result.verdict}: ", styled_label=f"{display.coloured(result.verdict)}: ")
    display.show_findings_after_result(result.findings, why)
