"""detect: machines as JSON that reads back, and as targets of a project. tests/machine has how they are found."""

import json

from tests.support.simulator import TWO_GPUS
from tests.support.user import MANIFEST


def test_its_json_reads_back(user, driver):
    first = user("detect", "--json", env=driver | TWO_GPUS).json
    second = user("detect", "--json", "--from", user.write("machine.json", json.dumps(first))).json
    keys = ("driver", "max_cuda", "os", "glibc")
    assert [second[key] for key in keys] == [first[key] for key in keys]
    assert [gpu["memory_mib"] for gpu in second["gpus"]] == [12288, 15360]


def test_a_description_takes_nothing_from_this_machine(user, driver):
    found = user("detect", "--json", "--gpu", "Tesla K80", env=driver | TWO_GPUS).json
    assert (found["driver"], found["max_cuda"], found["os"], len(found["gpus"])) == (None, None, None, 1)


def test_a_machine_that_is_saved_twice_is_one_more_target(cli, tmp_path):
    cli("init", "--gpu", "T4")
    for _ in range(2):
        cli("detect", "--gpu", "Tesla K80", "--driver", "470.82", "--save")
    assert 'targets = ["t4", "k80"]' in (tmp_path / MANIFEST).read_text()


def test_a_saved_machine_counts_in_the_plan(cli):
    cli("init", "--gpu", "T4")
    cli("detect", "--gpu", "Tesla K80", "--driver", "470.82", "--save")
    assert cli("plan", "tf-gpu", "--json").pins["tensorflow"] == "2.11.1"
