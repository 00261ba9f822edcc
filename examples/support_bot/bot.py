"""A small support bot behind HTTP.

python bot.py                  serve on port 8750 until Ctrl-C
python bot.py COMMAND ...      serve on a free port while COMMAND runs, with BOT_URL set
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPICS = {
    "returns": ("return", "exchange", "send it back", "faulty", "warranty", "swap"),
    "billing": ("invoice", "charge", "refund", "card", "pay", "price", "bill"),
    "shipping": ("parcel", "deliver", "ship", "track", "courier", "arrive"),
    "account": ("password", "log in", "email", "account", "username", "profile"),
}


def answer(question):
    text = question.lower()
    topics = (topic for topic, words in TOPICS.items() if any(word in text for word in words))
    topic = next(topics, "other")
    return {"topic": topic, "text": f"Our guide should help: https://help.example.com/{topic}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question = request["messages"][-1]["content"]
        reply = {"answer": answer(question), "usage": {"prompt_tokens": len(question.split())}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def main(command):
    server = Server(("127.0.0.1", 0 if command else 8750), Handler)
    url = f"http://127.0.0.1:{server.server_port}/answer"
    if not command:
        print(f"export BOT_URL={url}", flush=True)
        server.serve_forever()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return subprocess.call(command, env=os.environ | {"BOT_URL": url})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
