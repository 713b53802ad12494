"""The real client library builds each request. A stub answers, held to Google's own schemas."""

import json
import re
from unittest import mock
from urllib.parse import parse_qs, urlparse

import httplib2
import pytest

from tests.clusterfit.preflight.support import answer, invoke, statuses
from tests.rig.google_schemas import answer_faults
from tests.rig.tools import ROOT

MACHINE = "ct6e-standard-4t"
APIS = ["artifactregistry", "cloudresourcemanager", "compute", "container", "iam"]
RESERVED = {"capacity": {"kind": "reservation", "id": "kept"}}
# For the end of each path: the API, the schema of its answer, its check and its permission.
CALLS = {
    "/services": ("serviceusage", "ListServicesResponse", "apis", "serviceusage.services.list"),
    "/machineTypes": (
        "compute",
        "MachineTypeAggregatedList",
        "offering",
        "compute.machineTypes.list",
    ),
    "/consumerQuotaMetrics": (
        "serviceusage",
        "ListConsumerQuotaMetricsResponse",
        "quota",
        "serviceusage.quotas.get",
    ),
    "/instances": ("compute", "InstanceAggregatedList", "quota", "compute.instances.list"),
    "/reservations/kept": ("compute", "Reservation", "reservation", "compute.reservations.get"),
    "/b/lab-data": ("storage", "Bucket", "bucket", "storage.buckets.get"),
}


def services(*names):
    return {"services": [{"name": f"projects/1/services/{name}.googleapis.com"} for name in names]}


def offered(*zones):
    return {"items": {f"zones/{one}": {"machineTypes": [{"zone": one}]} for one in zones}}


def metric(name, *buckets):
    limit = {
        "quotaBuckets": [{}, *({"effectiveLimit": str(n), "dimensions": at} for n, at in buckets)]
    }
    return {
        "metrics": [{"metric": f"compute.googleapis.com/{name}", "consumerQuotaLimits": [limit]}]
    }


def family_quota(chips):
    here = {"region": "us-east5", "tpu_family": "CT6E"}
    others = [{**here, "region": "us-east1"}, {**here, "tpu_family": "CT3"}]
    return metric("tpus_per_tpu_family", (chips, here), *((999, other) for other in others))


def running(*changes):
    host = {"machineType": f"zones/z/machineTypes/{MACHINE}", "zone": "zones/us-east5-a"}
    return {"items": {"zones/us-east5-a": {"instances": [{**host, **one} for one in changes]}}}


def chips_reserved(total, used=0, family="LITE_POD_SLICE_CT6E"):
    held = {
        "vmFamily": f"VM_FAMILY_CLOUD_TPU_{family}",
        "reservedResources": [{"accelerator": {"acceleratorCount": total}}],
        "inUseResources": [{"accelerator": {"acceleratorCount": used}}],
    }
    return {"status": "READY", "aggregateReservation": held}


def hosts_reserved(machine, count):
    held = {"count": str(count), "instanceProperties": {"machineType": machine}}
    return {"status": "READY", "specificReservation": held}


class Google:
    """Each stub is a list of pages. `errors` are the statuses that a path answers with first."""

    def __init__(self, folder):
        self.folder, self.requests, self.errors = folder, [], {}
        # Each answer is on a second page, so that no check passes without following them.
        self.stubs = {
            "/services": [services(APIS[0]), services(*APIS[1:])],
            "/machineTypes": [offered("us-east1-d"), offered("us-east5-b")],
            "/consumerQuotaMetrics": [metric("cpus"), family_quota(16)],
            "/instances": [{}],
            "/reservations/kept": [chips_reserved(16)],
            "/b/lab-data": [{"location": "US-EAST5"}],
        }

    def request(self, uri, method="GET", headers=None, **_):
        assert headers["authorization"] == "Bearer testing"
        url = urlparse(uri)
        self.requests.append((method, url.path))
        [end] = [end for end in CALLS if url.path.endswith(end)]
        if self.errors.get(end):
            status, body = self.errors[end].pop(0), {"error": {"message": "said the stub"}}
            if isinstance(status, Exception):
                raise status
            return httplib2.Response({"status": status}), json.dumps(body).encode()
        index, pages = int(parse_qs(url.query).get("pageToken", [0])[0]), self.stubs[end]
        page = pages[index] | ({"nextPageToken": str(index + 1)} if index + 1 < len(pages) else {})
        assert answer_faults(*CALLS[end][:2], page) == []
        return httplib2.Response({"status": 200}), json.dumps(page).encode()

    def ask(self, *pools, **fields):
        declared = [
            {"name": f"tpu{index}", "accelerator": "v6e-16", **pool}
            for index, pool in enumerate(pools or [{}])
        ]
        blueprint = {
            "kind": "tpu",
            "name": "lab",
            "project": "example-project",
            "zone": "us-east5-b",
        }
        return invoke(self.folder, {**blueprint, "pools": declared, **fields}, "--format=json")

    def ask_everything(self):
        volumes = [{"kind": "gcs", "name": "data", "bucket": "lab-data"}]
        return self.ask({}, RESERVED, volumes=volumes, state={"kind": "gcs", "bucket": "lab-data"})


@pytest.fixture
def google(tmp_path, monkeypatch):
    made = Google(tmp_path)
    monkeypatch.setattr(
        httplib2.Http, "request", lambda _, *given, **named: made.request(*given, **named)
    )
    monkeypatch.setattr("googleapiclient.http.time", mock.Mock())
    return made


def test_every_check_can_pass_and_none_writes(google):
    result = google.ask_everything()
    assert (statuses(result), result.exit_code) == ({"pass"}, 0), result.stdout
    checks = {one["check"] for one in json.loads(result.stdout)["checks"]}
    assert checks == {check for _, _, check, _ in CALLS.values()}
    assert {method for method, _ in google.requests} == {"GET"}


@pytest.mark.parametrize("end", CALLS)
def test_a_denied_call_is_unknown_with_its_permission(google, end):
    google.errors[end] = [403] * 2
    result, (_, _, check, permission) = google.ask_everything(), CALLS[end]
    assert re.fullmatch(rf"unknown: .* 403: said the stub .* {permission}", answer(result, check))
    assert (statuses(result), result.exit_code) == ({"pass", "unknown"}, 1)
    assert permission in (ROOT / "docs/guides/preflight.md").read_text()


@pytest.mark.parametrize(("errors", "said"), [([429, 503, 429], "pass"), ([429] * 99, "unknown")])
def test_a_throttled_call_is_tried_again_but_not_for_ever(google, errors, said):
    google.errors["/machineTypes"] = list(errors)
    assert answer(google.ask(), "offering").startswith(said)


def test_a_google_out_of_reach_is_not_asked_again(google):
    google.errors["/services"] = [httplib2.ServerNotFoundError("no such host")] * 99
    assert statuses(google.ask()) == {"unknown"}
    assert len(set(google.requests)) == 1


def test_credentials_that_google_refuses(google):
    google.errors["/services"] = [401] * 9
    result = google.ask()
    assert (result.exit_code, result.stdout) == (2, "")
    assert "application-default login" in result.stderr.splitlines()[-1]


def test_the_project_can_come_from_the_environment(google, monkeypatch):
    monkeypatch.setenv("GOOGLE_PROJECT", "other-project")
    google.ask(project=None)
    assert {path.split("/projects/")[1].split("/")[0] for _, path in google.requests} == {
        "other-project"
    }


def test_an_api_that_is_off(google):
    google.stubs["/services"] = [services(*APIS[1:-1])]
    assert "services enable iam.googleapis.com artifactregistry" in answer(google.ask(), "apis")
    said = answer(google.ask(jobs=[]), "apis")
    assert said.startswith("fail: not enabled: iam.googleapis.com |")


@pytest.mark.parametrize(
    ("zones", "said"), [(["us-east1-d"], "these do: us-east1-d"), ([], "no zone offers it")]
)
def test_a_zone_without_the_machine_type(google, zones, said):
    google.stubs["/machineTypes"] = [offered(*zones)]
    assert re.match(f"fail: .*{said}", answer(google.ask(), "offering"))


OURS = {"labels": {"goog-k8s-cluster-name": "lab"}}


@pytest.mark.parametrize(
    ("host", "said"),
    [
        ({}, "fail: needs 16 chips, and 12 are free (quota 16, 4 in other use) | ask for 20 of"),
        (OURS, "pass"),
        ({"zone": "zones/us-east1-d"}, "pass"),
        ({"scheduling": {"provisioningModel": "SPOT"}}, "pass"),
        ({"machineType": "ct5p-hightpu-4t"}, "pass"),
        ({"machineType": "n2-standard-8"}, "pass"),
    ],
)
def test_the_quota_counts_what_others_use(google, host, said):
    google.stubs["/instances"] = [{}, running(host)]
    assert answer(google.ask(), "quota").startswith(said)


HERE = {"region": "us-east5"}


@pytest.mark.parametrize(
    ("pool", "listed", "said"),
    [
        ({"slices": 2}, family_quota(16), "fail: needs 32 chips"),
        ({}, metric("tpus_per_tpu_family"), "fail: needs 16 chips, and 0 are free"),
        ({}, family_quota(-1), "pass"),
        ({"capacity": "spot"}, metric("preemptible_tpu_v6e", (16, HERE)), "pass"),
        ({"capacity": "spot"}, family_quota(16), "unknown: Google lists no quota"),
        ({"accelerator": "v5p-32"}, metric("tpu_v5p", (16, HERE)), "pass: needs 16 chips"),
        ({"accelerator": "v5e-32"}, metric("tpu_lite_podslice_v5", (16, {})), "fail"),
    ],
)
def test_each_generation_and_way_of_buying_has_its_quota(google, pool, listed, said):
    google.stubs["/consumerQuotaMetrics"] = [listed]
    assert answer(google.ask(pool), "quota").startswith(said)


def test_quota_that_a_paused_cluster_needs_later_is_a_warning(google):
    assert answer(google.ask({}, {}, paused=True), "quota").startswith("warning: needs 32 chips")


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (chips_reserved(16, used=4), "fail: needs 16 chips, and 12 of 16 are free"),
        (chips_reserved(16, family="POD_SLICE_CT5P"), "fail: it holds CT5P"),
        ({**chips_reserved(16), "status": "CREATING"}, "fail: it is CREATING"),
        (hosts_reserved(MACHINE, 4), "pass"),
        (hosts_reserved(MACHINE, 3), "fail: needs 16 chips, and 12 of 12"),
        (hosts_reserved("a3-highgpu-8g", 4), "fail: it holds a3-highgpu-8g"),
    ],
)
def test_a_reservation_is_held_against_its_pool(google, found, said):
    google.stubs["/reservations/kept"] = [found]
    assert answer(google.ask(RESERVED), "reservation").startswith(said)


def test_a_deployed_cluster_does_not_compete_with_itself(google):
    google.stubs["/reservations/kept"] = [chips_reserved(16, used=16)]
    google.stubs["/instances"] = [
        running(*[{**OURS, "reservationAffinity": {"values": ["kept"]}}] * 4)
    ]
    assert answer(google.ask(RESERVED), "reservation").startswith("pass")


def test_a_shared_reservation_is_looked_for_in_its_owners_project(google):
    google.errors["/reservations/kept"] = [404]
    shared = {"capacity": {"kind": "reservation", "id": "projects/the-owner/reservations/kept"}}
    assert answer(google.ask(shared), "reservation").startswith("fail: project the-owner has no")
    assert google.requests[-1][1].endswith("/projects/the-owner/zones/us-east5-b/reservations/kept")


def test_a_bucket_that_does_not_exist(google):
    google.errors["/b/lab-data"] = [404]
    assert answer(google.ask_everything(), "bucket").startswith(
        'fail: there is no bucket "lab-data"'
    )


def test_a_state_bucket_on_the_other_cloud_is_no_pass(google):
    result = google.ask(state={"kind": "s3", "bucket": "lab-state", "region": "us-west-2"})
    assert answer(result, "bucket").startswith("unknown: bucket lab-state is on another cloud")
    assert result.exit_code == 1
