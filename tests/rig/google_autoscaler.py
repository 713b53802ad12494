"""Stands in for GKE's autoscaler where a pool's nodes come through ProvisioningRequests."""


def grant_request(cluster, pool):
    """Waits for a request that is still open, and answers it with the pool's nodes."""

    def open_requests():
        requests = cluster.list("autoscaling.x-k8s.io/v1", "ProvisioningRequest")
        return [request for request in requests if not request.get("status")]

    (request,) = cluster.wait(open_requests, "a ProvisioningRequest")
    name = request["metadata"]["uid"]
    label = {"autoscaling.gke.io/provisioning-request": name}
    for node in cluster.nodes(pool):
        cluster.patch(node, {"metadata": {"labels": label}})
    provisioned = {"type": "Provisioned", "status": "True", "reason": "Granted", "message": ""}
    provisioned["lastTransitionTime"] = request["metadata"]["creationTimestamp"]
    status = {"conditions": [provisioned], "provisioningClassDetails": {"ResizeRequestName": name}}
    cluster.patch(request, {"status": status}, "status")
