"""Two real Ray nodes on loopback."""

import os
import signal
import sys

import pytest
from samples import arrays

import novelpair
from novelpair.compute.cluster import private_ray
from novelpair.compute.executors import run_tasks

PLUGIN = """
import os, signal
import novelpair
from novelpair.methods.visprod import VisProd

@novelpair.register_method
class Doomed(VisProd):
    name = "doomed"

    def begin_epoch(self, stage, epoch):
        if epoch == 1 and os.getpid() != {driver} and not os.path.exists({marker!r}):
            os.mkdir({marker!r})
            os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, common):
    folder = tmp_path_factory.mktemp("ray")
    (folder / "doomed.py").write_text(PLUGIN.format(driver=os.getpid(), marker=str(folder / "killed")))
    with pytest.MonkeyPatch.context() as patch, private_ray() as ray:
        from ray.cluster_utils import Cluster

        patch.setenv("NOVELPAIR_PLUGINS", str(folder / "doomed.py"))
        node = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "node_ip_address": "127.0.0.1"}
        nodes = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        try:
            nodes.add_node(**node)
            patch.setenv("RAY_ADDRESS", nodes.address)
            ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
            yield folder
        finally:
            ray.shutdown()
            nodes.shutdown()


def test_tasks_reach_both_nodes_in_order_and_errors_come_back(cluster):
    def where(_, task):
        import time

        import ray

        time.sleep(0.3)
        if task == "bad":
            raise novelpair.NovelpairError("As it was raised.")
        return task, ray.get_runtime_context().get_node_id()

    results = [result for _, result in run_tasks(where, None, [(None, task) for task in range(16)], "ray")]
    assert [task for task, _ in results] == list(range(16)) and len({node for _, node in results}) == 2
    with pytest.raises(novelpair.NovelpairError, match=r"^As it was raised\.$"):
        list(run_tasks(where, None, [(None, "bad")], "ray"))


def test_benchmark_and_tune_equal_local_though_a_worker_is_killed(cluster, tmp_path):
    data, settings = arrays(noise=2), {"epochs": 3}
    tables, studies = [], []
    for executor in "local", "ray":
        options = {"settings": settings, "executor": executor}
        tables.append(novelpair.benchmark(data, methods=["doomed"], seeds=2, out=tmp_path / executor, **options))
        studies.append(
            novelpair.tune(data, method="visprod", trials=4, out=tmp_path / f"{executor}-study", **options).trials
        )
    assert (cluster / "killed").exists() and tables[0] == tables[1] and studies[0] == studies[1]


def test_predict_and_embed_equal_local_though_workers_are_killed(
    cluster, model, model_folder, photos, tiny, own_cache, monkeypatch
):
    import psutil

    from novelpair.data.collection import collect

    def items():
        for number, item in enumerate(collect([photos] * 2)):
            if number == 200:
                workers = [
                    child
                    for child in psutil.Process().children(recursive=True)
                    if child.name().startswith(("ray::IDLE", "ray::embed_pictures"))
                ]
                assert workers
                for worker in workers:
                    worker.send_signal(signal.SIGKILL)
            yield item

    remote = novelpair.load(model_folder, executor="ray")
    streamed = list(remote.engine.embedder().stream(items()))
    assert len(streamed) == 240 and novelpair.embed(photos, backbone=tiny, executor="ray").cached == 120
    expected = remote.predict(photos, top_k=3)
    monkeypatch.setenv("NOVELPAIR_CACHE", str(own_cache / "other"))
    assert model.predict(photos, top_k=3) == expected


def test_ray_stays_on_loopback_though_it_was_imported_first(monkeypatch):
    from ray._private import node, ray_constants, services, worker

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(worker, "_global_node", None)  # A running node would answer with its own address.
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "the network's address")
    start_api_server = node.Node.start_api_server
    assert services.get_node_ip_address() == "the network's address"
    with private_ray():
        assert services.get_node_ip_address() in ("127.0.0.1", "::1")
        assert node.Node.start_api_server is not start_api_server
    monkeypatch.delattr(node.Node, "start_api_server")
    with pytest.raises(novelpair.NovelpairError, match="cannot be kept to this machine"), private_ray():
        pass
