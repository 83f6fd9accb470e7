"""Fail if modules import each other in a cycle, even inside functions or under TYPE_CHECKING."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("dill_learn", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit("Import cycle: " + " -> ".join(reversed(error.args[1])))
print(f"No import cycle among {len(imports)} modules.")
