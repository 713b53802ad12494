"""The controllers' own schemas and webhook settings, turned towards loopback."""

from copy import deepcopy
from functools import cache

from tests.rig.kube import load_objects
from tests.rig.tools import shared_folder


@cache
def _objects(folder):
    return load_objects(shared_folder("controllers") / folder)


def crds(folder):
    return [dict(each) for each in _objects(folder) if each["kind"] == "CustomResourceDefinition"]


def webhook_configurations(folder):
    found = [each for each in _objects(folder) if each["kind"].endswith("WebhookConfiguration")]
    return deepcopy(found)


def named(folder, kind, name):
    return next(o for o in _objects(folder) if (o["kind"], o["metadata"]["name"]) == (kind, name))


def client_config(port, path, authority):
    return {"url": f"https://127.0.0.1:{port}{path}", "caBundle": authority.bundle}


def on_loopback(configuration, port, authority, prefix=""):
    """Most upstream files use the same two names, which `prefix` tells apart."""
    configuration["metadata"] = {"name": prefix + configuration["metadata"]["name"]}
    for webhook in configuration["webhooks"]:
        path = webhook["clientConfig"]["service"]["path"]
        webhook["clientConfig"] = client_config(port, path, authority)
        # The most that Kubernetes allows, for a busy machine.
        webhook["timeoutSeconds"] = 30
    return configuration


def webhooks_for(configurations, *resources):
    for configuration in configurations:
        for webhook in configuration["webhooks"]:
            if set(resources) & set(webhook["rules"][0]["resources"]):
                yield webhook
