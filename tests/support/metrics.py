"""GPU metrics for tests: in the stand-in driver, as an exporter's page, and over HTTP."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

H100 = "NVIDIA H100 80GB HBM3"
BASELINE = {"GPU_TEMP": 40, "POWER_USAGE": 90.5, "PCIE_REPLAY_COUNTER": 0, "ROW_REMAP_FAILURE": 0}
EXTENDED = {"ECC_DBE_VOL_TOTAL": 0, "ROW_REMAP_PENDING": 0, "CLOCKS_EVENT_REASONS": 1}

# NVML's numbers for the counters that are zero on a new GPU.
ZEROED = [3, 5, 6, 29, 30, 38, 45, 52, 59, 74, 75, 77, 79, 138, 139, 161, 162, 163, 173]
ZEROED += [*range(206, 223), *range(235, 251)]


def equip(node, model=H100, links=18):
    """Gives the node's GPUs every reading that the stand-in has."""
    for gpu in node.gpus.values():
        gpu |= {"model": model.replace(" ", "_"), "links": links, "fabric": 3, "f1": 1, "f82": 50}
        gpu |= {"milliwatts": 301500, "cap": 700000, "f83": 10**10, "margin": 30, "gpm": 50}
        gpu |= {"mhz": 1980, "memory_mhz": 2619, "max_mhz": 1980, "load": 99}
        gpu |= {"gen": 5, "lanes": 16, "max_lanes": 16}
        gpu |= dict.fromkeys(("replays", "reasons", "video", "sram", "unrepairable", "retiring"), 0)
        gpu |= dict.fromkeys([f"f{n}" for n in ZEROED] + [f"e{n}" for n in range(4)], 0)
    return node


def series(values, index=0, model=H100, labels="", host="n1"):
    """One GPU's lines, with the address and UUID that a Node gives it. None leaves a field out."""
    identity = (
        f'gpu="{index}",UUID="GPU-{index:08x}-90de-4b16-a7c3-5e28d4f0b961",'
        f'pci_bus_id="00000000:{0x3B + index:02X}:00.0",modelName="{model}",Hostname="{host}"'
    )
    return [
        f"DCGM_FI_DEV_{name}{{{identity}{labels}}} {value}"
        for name, value in values.items()
        if value is not None
    ]


class Exporter(ThreadingHTTPServer):
    """Serves the `values` of each GPU; or `page`, if that is set."""

    def __init__(self, gpus):
        super().__init__(("127.0.0.1", 0), Page)
        self.values = [dict(BASELINE) for _ in range(gpus)]
        self.labels, self.page, self.status = "", None, 200
        self.requests = []
        self.setting = f"gpu.exporter_url=http://127.0.0.1:{self.server_port}/metrics"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def text(self):
        lines = [series(v, i, labels=self.labels) for i, v in enumerate(self.values)]
        return "".join(f"{line}\n" for gpu in lines for line in gpu)

    def close(self):
        self.shutdown()
        self.server_close()


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        page = server.page() if callable(server.page) else server.page
        body = (server.text() if page is None else page).encode()
        server.requests.append(self.requestline)  # before the client can go on
        self.send_response(server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
