"""Reads a role's endpoints as Prometheus and a probe would."""

from contextlib import closing
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from .commands import run
from .needs import need_program


def get(address, path, token=None):
    with closing(HTTPConnection(address, timeout=30)) as server:
        server.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
        reply = server.getresponse()
        return reply.status, reply.read().decode()


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name for sample in self.samples}

    def values(self, name, **labels):
        return [
            each.value
            for each in self.samples
            if each.name == f"tickweave_{name}" and labels.items() <= each.labels.items()
        ]

    def value(self, name, **labels):
        [value] = self.values(name, **labels)
        return value

    def lint(self):
        run(need_program("promtool", "prometheus"), "check", "metrics", input=self.text)


def scrape(address, token=None):
    status, text = get(address, "/metrics", token)
    assert status == 200, text
    return Scrape(text)
