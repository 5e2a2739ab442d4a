import subprocess
import sys


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


def test_the_generated_apis_and_models_stay_unloaded():
    loaded = run("import sys, webhook.cluster.api; print(*sys.modules)").split()

    assert "kubernetes_asyncio.client.api_client" in loaded
    assert not [name for name in loaded if ".client.models." in name or ".client.api." in name]


def test_the_whole_library_still_works_for_anyone_who_asks():
    code = (
        "import webhook.cluster.api\n"
        "from kubernetes_asyncio import client, watch\n"
        "print(client.CoreV1Api.__name__, client.models.V1Pod(kind='Pod').kind, watch.Watch.__name__)"
    )

    assert run(code).split() == ["CoreV1Api", "Pod", "Watch"]
