import base64
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import requests

import tfbach
from tests import tiny


def test_mlflow_serves_a_registered_export(run, predictor, tmp_path):
    address = tfbach.export(run, tmp_path / "export", register="colours").registered
    assert address == "models:/colours/1"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    programs = Path(sys.executable).parent
    command = [programs / "mlflow", "models", "serve", "-m", address, "--env-manager", "local"]
    server = subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port)],
        env=os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"},
        start_new_session=True,
    )
    tiny.picture("blue", 4).save(tmp_path / "a.png")
    record = {"image_bytes": base64.b64encode((tmp_path / "a.png").read_bytes()).decode()}
    url = f"http://127.0.0.1:{port}"
    try:
        for _ in range(600):
            with suppress(requests.ConnectionError):
                if server.poll() is not None or requests.get(f"{url}/ping", timeout=60).ok:
                    break
            time.sleep(0.2)
        for extra in ({}, {"mpp": 0.25}):
            body = {"dataframe_records": [record | extra]}
            (answer,) = requests.post(f"{url}/invocations", json=body, timeout=60).json()[
                "predictions"
            ]
            expected = predictor.predict(tmp_path / "a.png", **extra).table.iloc[0].drop("id")
            assert answer == pytest.approx(expected.to_dict(), abs=1e-4)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
