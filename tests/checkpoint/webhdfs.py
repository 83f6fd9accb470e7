"""A small WebHDFS server for fsspec's real client. As in HDFS, RENAME never overwrites."""

import contextlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


def status(path, name=""):
    kind = "DIRECTORY" if path.is_dir() else "FILE"
    return {"pathSuffix": name, "type": kind, "length": path.stat().st_size}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        options = dict(parse_qsl(url.query))
        path = self.server.folder / unquote(url.path).removeprefix("/webhdfs/v1").lstrip("/")
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if options["op"] in ("CREATE", "APPEND") and "datanode" not in options:
            location = f"http://{self.headers['Host']}{self.path}&datanode=1"
            return self.send(307, b"", Location=location)
        try:
            self.send(200, self.carry_out(path, options, data))
        except FileNotFoundError:
            error = {"exception": "FileNotFoundException", "message": url.path}
            self.send(404, {"RemoteException": error})

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def carry_out(self, path, options, data):
        match options["op"]:
            case "GETFILESTATUS":
                return {"FileStatus": status(path)}
            case "LISTSTATUS":
                return {"FileStatuses": {"FileStatus": [status(p, p.name) for p in path.iterdir()]}}
            case "OPEN":
                return path.read_bytes()[int(options["offset"]) :][: int(options["length"])]
            case "MKDIRS":
                path.mkdir(parents=True, exist_ok=True)
            case "CREATE" | "APPEND" as operation:
                with path.open("wb" if operation == "CREATE" else "ab") as file:
                    file.write(data)
            case "DELETE":
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            case "RENAME":
                target = self.server.folder / options["destination"].lstrip("/")
                if target.exists():
                    return {"boolean": False}
                path.rename(target)
        return {"boolean": True}

    def send(self, code, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = folder
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"webhdfs://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
