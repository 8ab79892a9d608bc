"""`envbuilder check`."""

import functools
from pathlib import Path

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.commands.check import CheckResult, StackText, check, check_file


@click.command("check")
@click.argument("path", metavar="[FILE]", required=False, type=options.FILE)
@machine_options
@options.gathered(
    "typed",
    StackText,
    click.option("--tf", metavar="VERSION", help="TensorFlow, such as 2.10.1."),
    click.option("--cuda", metavar="VERSION", help="The toolkit, not the CUDA that nvidia-smi shows."),
    click.option("--cudnn", metavar="VERSION", help="cuDNN, such as 8.1."),
    click.option("--python", metavar="VERSION", help="Python, such as 3.10."),
    click.option("--source", metavar="pypi|conda|custom", help="Whose build of TensorFlow."),
)
@options.why
@options.as_json
def command(path: Path | None, machine: MachineFlags, typed: StackText, why: bool, as_json: bool) -> int:
    """Judge a combination of versions, or a dependency file or lock."""
    stack = typed.parse()
    result = check_file(machine.source(), path, stack) if path else check(machine.source(), stack)
    display.show(result, as_json, functools.partial(_show_verdict, why=why))
    return result.exit_code


def _show_verdict(result: CheckResult, why: bool) -> None:
    display.say(str(result.stack), f"{result.verdict}: ", styled_label=f"{display.coloured(result.verdict)}: ")
    display.show_findings_after_result(result.findings, why)
