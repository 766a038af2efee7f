import pytest

from tests.support.kernel import Kernel
from tests.support.scripted import KEY


@pytest.fixture(scope="module")
def module_kernel(tmp_path_factory):
    # Away from the checkout, so that it imports the package as installed.
    with Kernel(cwd=tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(module_kernel, sandbox):
    """A real kernel with the extension freshly loaded, talking to this test's sandbox."""
    kernel = module_kernel

    def use(url, key=KEY, **more):
        kernel.run(f"os.environ.update(NIU_BASE_URL={url!r}, NIU_API_KEY={key!r}, **{more})")

    kernel.use = use
    kernel.run("import os; saved_environment = dict(os.environ)\n%load_ext niu_jupyter")
    use(sandbox.url, sandbox.token)
    yield kernel
    if kernel.busy:
        kernel.interrupt()
    kernel.run("import os; os.environ.clear(); os.environ.update(saved_environment)")
    kernel.run("%unload_ext niu_jupyter\n%reset -f")
    kernel.until(lambda: not kernel.widgets)  # or the next test could click one that is closing
    kernel.prompts.clear()
