"""Selection decides from its arguments alone, once envbuilder's own tables are read."""

import json
import subprocess
import sys

# It runs in a new interpreter, where no cache is warm and an audit hook can stay for good. Reading a module or one of
# the package's own tables (in a data/ folder) is loading the program; any other event is input or output.
WATCHED = """
import json, os, re, sys
import envbuilder
from envbuilder.frameworks.catalog import load_catalog
from envbuilder.selection.constraints import Constraints
from envbuilder.selection.planner import make_plan

catalog, events, package = load_catalog(), [], os.path.dirname(envbuilder.__file__)
machines = [("K80", "470.82", "linux"), ("H100", "580.159", "linux"), ("GTX 960M", "376.51", "windows")]
targets = {gpu: envbuilder.describe([gpu], driver, system) for gpu, driver, system in machines}

def is_loading_the_program():
    frame = sys._getframe()
    while frame and "importlib" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None

def watch(event, arguments):
    if re.match(r"open|os\\.|subprocess\\.|socket\\.|ctypes\\.|shutil\\.|glob\\.|tempfile\\.|pathlib\\.", event):
        path = str(arguments[0]) if arguments else ""
        is_own_table = path.startswith(package) and os.path.basename(os.path.dirname(path)) == "data"
        if not (event == "open" and is_own_table and "w" not in arguments[1]) and not is_loading_the_program():
            events.append(f"{event} {path}")

sys.addaudithook(watch)
plans = [make_plan({name: machine}, Constraints(), catalog) for name, machine in targets.items()]
plans += [make_plan(dict(list(targets.items())[:2]), Constraints.parse(tf), catalog) for tf in (None, "2.10", "9.9")]
during = list(events)
os.listdir()
print(json.dumps({"during": during, "after": events[len(during):], "stacks": sum(len(plan.groups) for plan in plans)}))
"""


def test_planning_touches_no_file_process_or_socket():
    seen = json.loads(subprocess.check_output([sys.executable, "-c", WATCHED]))
    assert seen["stacks"] > 3 and seen["after"], "the watcher must have had something to see, and be able to"
    assert seen["during"] == []
