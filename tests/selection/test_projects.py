"""What `plan` makes of a project's release, packages and day, without any registry."""

import pytest

T4 = ("--gpu", "T4", "--driver", "535.104.05", "--os", "linux")
AMPERE = ("--gpu", "RTX 3090", "--driver", "535.104.05", "--os", "linux")


def fix_of(refused):
    return refused.findings[0]["fix"]


@pytest.mark.parametrize(("machine", "release", "nearest"), [(AMPERE, "2.3", "2.4"), (T4, "1.4", "1.13")])
def test_a_release_that_cannot_run_is_refused_with_the_nearest_that_can(cli, machine, release, nearest):
    refused = cli("plan", *machine, "--tf", release, "--json", status=1)
    assert f"--tf {nearest}" in fix_of(refused).splitlines()[0]
    assert cli("plan", *machine, "--tf", nearest, "--json").pins["tensorflow"].startswith(f"{nearest}.")


def test_tensorflow_1_on_ampere_is_given_the_routes(cli):
    fix = fix_of(cli("plan", *AMPERE, "--tf", "1.15", "--json", status=1))
    assert "compat.v1" in fix and "container" in fix


def test_a_companion_rules_out_the_releases_that_it_cannot_have_and_is_named(cli):
    planned = cli("plan", *T4, "--with", "tensorflow-addons", "--json")
    assert planned.pins["tensorflow"] == "2.15.1"
    assert "tensorflow-addons" in planned.finding("package-holds-back")["message"]


def test_a_pinned_companion_chooses_its_release(cli):
    assert cli("plan", *T4, "--with", "tensorflow-addons==0.16.1", "--json").pins["tensorflow"] == "2.8.4"


def test_the_user_s_pin_outranks_a_pairing_with_a_warning(cli):
    planned = cli("plan", *T4, "--tf", "2.10", "--with", "tensorflow-addons==0.16.1", "--json")
    assert (planned.pins["tensorflow"], planned.codes("warning")) == ("2.10.1", ["pin-overridden"])


def test_a_conflicting_package_does_not_turn_the_plan_to_conda_forge_s_build(cli):
    refused = cli("plan", *T4, "--tf", "2.15", "--with", "numpy==1.19.5", "--json", status=1)
    assert refused.codes("error") == ["package-conflict"]


@pytest.mark.parametrize(
    ("arguments", "is_said"),
    [
        ([], False),
        (["--with", "spleeter"], True),
        (["--with", "spleeter", "--tf", "2.12.1", "--python", "3.11"], False),
    ],
)
def test_plan_says_when_packages_may_change_its_answer(cli, arguments, is_said):
    assert ("packages-may-decide" in cli("plan", *T4, *arguments, "--json").codes()) == is_said


def test_a_day_leaves_out_later_releases(cli):
    assert cli("plan", *T4, "--as-of", "2023-03-21", "--json").pins["tensorflow"] == "2.11.1"


def test_a_day_before_the_wanted_release_is_moved_with_a_note(cli):
    planned = cli("plan", *T4, "--tf", "2.4", "--as-of", "2019-01-01", "--json")
    assert planned.pins["tensorflow"] == "2.4.0" and "as-of-moved" in planned.codes()


def test_the_compiler_is_held_to_the_stack_s_cuda(cli):
    assert "cuda-nvcc=12.9" in cli("plan", *T4, "--with", "conda:cuda-nvcc").out


def test_a_cuda_without_a_compiler_on_conda_forge_is_refused_plainly(cli):
    refused = cli("plan", *T4, "--tf", "2.10", "--with", "conda:cuda-nvcc", "--json", status=1)
    assert refused.codes("error") == ["nvcc-unavailable"] and "CUDA 11.2" in fix_of(refused)


def test_two_companions_that_rule_each_other_out_are_both_named(cli):
    refused = cli("plan", *T4, "--with", "tensorflow-addons", "--with", "keras-hub", "--json", status=1)
    message = refused.finding("package-conflict")["message"]
    assert "tensorflow-addons" in message and "keras-hub" in message


def test_a_gpu_that_rules_out_what_a_companion_needs_is_named(cli):
    refused = cli("plan", "--gpu", "K80", "--os", "linux", "--with", "keras-hub", "--json", status=1)
    assert "2.16.2 would suit it, but" in refused.finding("package-conflict")["message"]


def test_a_day_that_hides_every_release_that_runs_is_named(cli):
    refused = cli("plan", *AMPERE, "--as-of", "2020-04-10", "--json", status=1)
    assert "2020-04-10" in refused.findings[0]["message"] and "--tf 2.4" in fix_of(refused)


@pytest.mark.parametrize("day", ["9999-12-31", "0020-04-10", "2020-13-01", "yesterday"])
def test_what_is_no_day_is_bad_input(cli, day):
    assert cli("plan", *T4, "--as-of", day, "--json", status=2).code == "bad-input"


def test_a_companion_that_fails_on_one_python_gets_another(cli):
    assert cli("plan", *T4, "--tf", "2.12", "--with", "tf-models-official", "--json").pins["python"] == "3.10"
