"""detect, plan and check."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envbuilder.cli import display, options
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import show

if TYPE_CHECKING:
    from envbuilder.machine.model import Machine
    from envbuilder.selection.cover import Plan


def _show_machine(machine: Machine) -> None:
    system = [machine.os, machine.arch, f"glibc {show(machine.glibc)}" if machine.glibc else None]
    click.echo(f"System  {', '.join(filter(None, system)) or 'unknown'}")
    cuda = f" (runs CUDA up to {show(machine.max_cuda)})" if machine.max_cuda else ""
    click.echo(f"Driver  {machine.driver or ('none' if machine.probed else 'unknown')}{cuda}")
    for label, gpu in [
        *((f"GPU {i}", gpu) for i, gpu in enumerate(machine.gpus)),
        *(("Hidden", g) for g in machine.hidden_gpus),
    ]:
        details = [str(gpu), f"{gpu.memory_mib} MiB" if gpu.memory_mib else None, gpu.driver_model]
        click.echo(f"{label:<8}{', '.join(filter(None, details))}")


@click.command()
@options.machine
@options.slurm
@click.option("--save", is_flag=True, help="Write what was found into the manifest as targets.")
@click.option("--env", metavar="NAME", help="With --save: the environment that is to suit them.")
@options.as_json
@click.argument("srun_options", nargs=-1, metavar="[-- SRUN OPTIONS]")
def detect(save: bool, env: str | None, as_json: bool, srun_options: tuple[str, ...], **given: Any) -> int:
    """Show the GPUs, the driver and the newest CUDA that it runs."""
    if cluster := options.slurm_of(given, srun_options):
        from envbuilder.workflows.cluster import survey

        machines, findings = survey(cluster, display.steps())
    else:
        site = options.site_of(given)
        machines = site.all_machines
        findings = [item for machine in machines.values() for item in machine.findings]
    saved: list[Path] = []
    if save and machines:
        from envbuilder.workflows.projects import save_targets

        written = save_targets(machines if cluster else site.targets(), env, bool(cluster), display.steps())
        saved = written.files
        click.echo("\n".join(written.notes), err=True)
    if as_json:
        from envbuilder.machine.model import Machine

        each = {name: machine.to_json() for name, machine in machines.items()}
        whole = (
            next(iter(machines.values()))
            if len(each) == 1
            else Machine(gpus=sum((m.gpus for m in machines.values()), ()))
        )
        document = whole.to_json() | ({"machines": each} if cluster or len(each) > 1 else {})
        document |= {"files": [str(path) for path in saved]} if save else {}
        display.emit(document | {"findings": [item.to_json() for item in findings]})
    else:
        for name, machine in machines.items():
            if cluster or len(machines) > 1:
                click.secho(f"\n{name}", bold=True)
            _show_machine(machine)
        display.show_findings(findings)
    return 1 if errors_in(findings) else 0


def _show_plan(result: Plan, why: bool) -> None:
    from envbuilder.catalog.loader import load
    from envbuilder.selection.advice import losses
    from envbuilder.selection.recipes import recipe_for

    catalog = load()
    for group in result.groups:
        for name, machine in group.targets.items():
            click.echo(f"For {name}: {machine}")
        click.secho(f"\n  {group.stack}\n", bold=True)
        recipe = recipe_for(group.candidate, catalog)
        pins = [pin for pin in (*recipe.conda, *recipe.pip) if pin.spec != "pip"]
        for pin in pins:
            click.echo(f"  {pin.spec:<{max(len(other.spec) for other in pins)}}  {click.style(pin.why, dim=True)}")
        run = group.run
        said = f"was installed and run, on a CPU, on {run['date']}" if run else "has not been installed and run by us"
        click.echo(f"\n  This stack {said}.\n")
    for machines, losers in result.contests() if why else ():
        click.secho("Why not newer:" if losers else "Nothing newer meets the constraints.", bold=True)
        for loss in losses(machines, losers, catalog):
            click.echo(f"  {loss['build']}: {loss['reason']}" + (f"\n    {loss['unlock']}" if loss["unlock"] else ""))
    display.show_findings(result.findings, evidence=why)


@click.command()
@options.name
@options.machine
@options.constraints
@click.option("--why", is_flag=True, help="Say why each newer stack lost, and what would unlock it.")
@options.as_json
def plan(name: str | None, why: bool, as_json: bool, **given: Any) -> int:
    """Choose TensorFlow, CUDA, cuDNN and Python. Writes nothing."""
    site = options.site_of(given).probe_early()
    from envbuilder.catalog.loader import load
    from envbuilder.selection.advice import losses
    from envbuilder.workflows import planning

    result = planning.plan(name, site, options.wishes_of(given))
    if as_json:
        lost = (
            [loss for machines, losers in result.contests() for loss in losses(machines, losers, load())]
            if why
            else None
        )
        display.emit(result.to_json() | ({"rejected": lost} if why else {}))
    else:
        _show_plan(result, why)
    return 0 if result.groups else 1


@click.command()
@click.argument("path", metavar="[FILE]", required=False, type=options.FILE)
@options.machine
@click.option("--tf", metavar="VERSION", help="TensorFlow, such as 2.10.1.")
@click.option("--cuda", metavar="VERSION", help="The CUDA toolkit, not the number in nvidia-smi's banner.")
@click.option("--cudnn", metavar="VERSION", help="cuDNN, such as 8.1.")
@click.option("--python", metavar="VERSION", help="Python, such as 3.10.")
@click.option("--source", metavar="pypi|conda|custom", help="Whose build of TensorFlow.")
@options.as_json
def check(path: Path | None, as_json: bool, **given: Any) -> int:
    """Judge a combination of versions, or an environment.yml, requirements.txt or lock."""
    from envbuilder.workflows import checking

    stack = checking.parse_stack(*(given[key] for key in ("tf", "cuda", "cudnn", "python", "source")))
    site = options.site_of(given)
    result = checking.check_file(site, path, stack) if path else checking.check_stack(site, stack)
    if as_json:
        display.emit(result.to_json())
    else:
        click.echo(f"{display.coloured(result.verdict)}: {result.stack}")
        display.show_findings(result.findings)
    return 1 if result.verdict == "broken" else 0
