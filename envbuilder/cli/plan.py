"""`envbuilder plan`."""

import click

from envbuilder.cli.shared import display, options
from envbuilder.cli.shared.machine_options import MachineFlags, machine_options
from envbuilder.cli.shared.manifest_options import ManifestFlags, constraint_options
from envbuilder.commands.plan import PlanResult, plan_in_project
from envbuilder.frameworks.recipe import Recipe
from envbuilder.model.findings import errors_in
from envbuilder.model.versions import Numbers, show
from envbuilder.project.manifest import find_manifest
from envbuilder.selection.losses import Loss, grouped_by_reason, ways_to_unlock
from envbuilder.selection.plans import Group


@click.command("plan")
@options.name
@machine_options
@constraint_options
@click.option("--why", is_flag=True, help="Say why each newer stack lost, and show the facts behind each pin.")
@options.as_json
def command(name: str | None, machine: MachineFlags, wanted: ManifestFlags, why: bool, as_json: bool) -> int:
    """Choose the frameworks, CUDA, cuDNN and Python. Writes nothing."""
    source = machine.source()
    manifest = find_manifest()
    changes = wanted.changes(manifest.root)
    result = plan_in_project(manifest, name, source, changes.constraints, changes.as_of)._replace(with_losses=why)
    display.show(result, as_json, _show_plan)
    return result.exit_code


def _show_plan(result: PlanResult) -> None:
    why = result.with_losses
    findings = result.findings
    if not result.groups:
        display.show_findings(errors_in(findings), why=why)
        findings = [item for item in findings if item.severity != "error"]
    for index, group in enumerate(result.groups):
        if index:
            click.echo()
        _show_group(group, result.recipe_of(group), with_facts=why)
        if not group.stack.is_cpu_only:
            _show_rehearsals(result.rehearsed_for(group))
    if why:
        for losses in result.losses():
            _show_losses(losses)
    display.show_findings_after_result(findings, why=why)


def _show_group(group: Group, recipe: Recipe, with_facts: bool) -> None:
    display.headline(str(group.stack))
    for name, machine in group.targets.items():
        display.say(f"{name}: {machine}", label="  for ")
    click.echo()
    pins = [pin for pin in (*recipe.conda, *recipe.pip) if pin.spec != "pip"]
    fields = [(pin.spec, f"{pin.why}\n{pin.code}" if with_facts and pin.code else pin.why) for pin in pins]
    display.show_fields(fields, dim=True)
    click.echo()
    if group.run:
        display.say(f"This stack was installed and run, on a CPU, on {group.run.date}.", label="  ")
    else:
        display.say("This stack has not been installed and run by us.", label="  ")


def _show_rehearsals(passes: dict[Numbers, bool]) -> None:
    rehearsed = " ".join(show(capability) for capability, passed in passes.items() if passed)
    others = " ".join(show(capability) for capability, passed in passes.items() if not passed)
    if rehearsed:
        but = f", but not for {others}" if others else ""
        said = f"Its release was rehearsed over a simulated driver for compute capability {rehearsed}{but}."
    else:
        said = "Its release has not been rehearsed for this machine."
    display.say(said, label="  ")


def _show_losses(losses: list[Loss]) -> None:
    click.echo()
    display.headline("Why not newer:" if losses else "Nothing newer meets the constraints.")
    for alike in grouped_by_reason(losses):
        newest, oldest = alike[0], alike[-1]
        if len(alike) == 1:
            display.say(str(newest.release.build), label="  ")
            display.say(newest.reason, label="    ")
        else:
            display.say(f"{oldest.release.build} to {newest.release.version} ({len(alike)} builds)", label="  ")
            is_same_reason = all(loss.reason == oldest.reason for loss in alike)
            display.say(oldest.reason if is_same_reason else f"{oldest.reason}; likewise the others", label="    ")
        if oldest.facts:
            display.say(oldest.facts, label="    | ", dim=True)
        for unlock in ways_to_unlock(alike):
            display.say(unlock, label="    > ")
