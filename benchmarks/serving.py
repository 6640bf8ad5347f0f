"""A running server on loopback: a query over 100,000 vectors, and memory under 16 clients' uploads."""

import argparse
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
import uvicorn
from measuring import describe_machine, seconds

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.server.app import create_app

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("data")
arguments = parser.parse_args()
describe_machine()
model, data = novelpair.load(arguments.model), novelpair.read_dataset(arguments.data).take(np.arange(500))
vectors = np.tile(embed_dataset(data, model.engine.embedder()).vectors, (200, 1))
index = model.index(vectors)
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
server = uvicorn.Server(uvicorn.Config(create_app(model, index), log_level="warning"))
threading.Thread(target=server.run, args=([listener],), daemon=True).start()
client = httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120, trust_env=False)


pair = dict(zip(("attribute", "object"), model.seen_pairs[0], strict=True))
query = seconds(lambda: client.get("/api/search", params=pair).raise_for_status(), 30)
took = seconds(lambda: vectors @ vectors[0], 30)
print(f"query {1000 * query:.1f} ms; one pass over {vectors.shape} {1000 * took:.1f} ms; {query / took:.2f}x")
vectors = None
expected = [(row.tags[0].attribute, row.tags[0].object) for row in model.predict(data.paths.tolist())]


def send(number):
    broken = number % 10 == 0
    response = client.post(
        "/api/predict", files={"files": Path(data.paths[number]).read_bytes()[: 99 if broken else None]}
    )
    if broken:
        return response.status_code == 422
    tag = response.raise_for_status().json()["predictions"][0]["tags"][0]
    return (tag["attribute"], tag["object"]) == expected[number]


with ThreadPoolExecutor(16) as pool:
    for _ in range(3):
        agreed = []
        took = seconds(lambda agreed=agreed: agreed.extend(pool.map(send, range(500))))
        print(
            f"500 uploads: {sum(agreed)} as expected, {500 / took:.0f} a second, "
            f"then {psutil.Process().memory_info().rss / 1e6:.0f} MB"
        )
