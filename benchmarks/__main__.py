"""python -m benchmarks [NAME …] prints the table in docs/performance.md."""

import compileall
import os
import platform
import sys
from importlib.metadata import version

from . import in_browser, in_kernel
from .journal import as_data, journal, resuming
from .models import batch_memory, model_batch
from .rig import serving

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(in_kernel.burst, in_kernel.mixed, in_kernel.paced, in_kernel.growth),
        *(in_browser.visible, in_browser.clicks, in_browser.page),
        *(in_kernel.messages, in_kernel.steps, in_kernel.start_up, in_kernel.waiting),
        *(in_kernel.leaks, in_kernel.batch, in_kernel.scaling, journal, resuming, model_batch),
        *(as_data, batch_memory),
    )
}

if not MEASURES.keys() >= set(sys.argv[1:]):
    sys.exit(f"Choose from: {', '.join(MEASURES)}")
for variable in [name for name in os.environ if name.startswith("NIU_")]:
    del os.environ[variable]
compileall.compile_dir("niu_jupyter", quiet=1)  # as pip does, which an editable install leaves out
packages = ("ipykernel", "ipywidgets", "jupyterlab", "aiohttp", "chatlas")
print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()},", end=" ")
print(", ".join(f"{name} {version(name)}" for name in packages))
print("\n| Measure | Result |\n|---|---|")
with serving():
    for name in sys.argv[1:] or MEASURES:
        for measure, result in MEASURES[name]():
            print(f"| {measure} | {result} |", flush=True)
