"""Mistakes in the form of a manifest. The real API server says which of them it refuses."""

import json
import random

import pytest

from tests.clusterfit.check import kinds
from tests.clusterfit.check.kinds import template
from tests.clusterfit.check.support import as_text, check, verdicts
from tests.rig.kube import ApiError

POD = as_text(kinds.pod(nodeSelector={"kubernetes.io/os": "linux"}))
IMAGE = "    image: train:1\n"
SELECTOR = "  nodeSelector:\n"
MOUNTS = "    volumeMounts:\n"

# What is replaced, by what, and the repair that is offered; None where nothing is wrong.
EDITS = [
    (SELECTOR, "  nodeselector:\n", 'write "nodeSelector"'),
    (SELECTOR, "  toleration: []\n" + SELECTOR, 'write "tolerations"'),
    (SELECTOR, "  imagePullPolicy: Always\n" + SELECTOR, "move it to a container"),
    (SELECTOR, "nodeSelector:\n", "move it to the pod's spec, beside containers"),
    (SELECTOR, "  hostNetwork: 'true'\n" + SELECTOR, "write true or false, with no quotes"),
    (SELECTOR, "  hostNetwork: no\n" + SELECTOR, None),
    (SELECTOR, "  tolerations: {key: a}\n" + SELECTOR, 'start each entry with "- "'),
    (SELECTOR, "  tolerations: [{key: a, operator: exists}]\n" + SELECTOR, 'write "Exists"'),
    (SELECTOR, "  tolerations: [{key: a, effect: NO_SCHEDULE}]\n" + SELECTOR, 'write "NoSchedule"'),
    (
        SELECTOR,
        "  tolerations: [{key: a, operator: Exists, value: b}]\n" + SELECTOR,
        "remove value",
    ),
    (SELECTOR, "  tolerations: [{effect: NoSchedule}]\n" + SELECTOR, "set key"),
    (SELECTOR, "  affinity:\n" + SELECTOR, None),
    (SELECTOR, "  dnsPolicy: ClusterFirstWithHostnet\n" + SELECTOR, 'write "ClusterFirstWithH'),
    (SELECTOR, "  dnsPolicy: ClusterFirstWithHostNet\n" + SELECTOR, None),
    ("  volumes:\n", "  volumes:\n  - {name: shm, emptyDir: {}}\n", "give each a name"),
    (MOUNTS, MOUNTS + "    - {name: shm, mountPath: /dev/shm}\n", "give each a mountPath"),
    (MOUNTS, MOUNTS + "    - {name: shm, mountPath: /scratch}\n", None),
    (IMAGE, IMAGE + "    imagePullPolicy: always\n", 'write "Always"'),
    (IMAGE, IMAGE + "    imagePullPolicy: IfNotPresent\n", None),
    (IMAGE, "", "set image"),
    (IMAGE, IMAGE + "    tolerations: []\n", "move it to spec, further out"),
    (IMAGE, IMAGE + "    privileged: true\n", "move it to containers.securityContext"),
    (IMAGE, IMAGE + "    env: [{name: A, value: 1}]\n", "put the value in quotes"),
    (IMAGE, IMAGE + "    env: [{name: A, value: y}]\n", "put the value in quotes"),
    (IMAGE, IMAGE + "    env: [{name: A, value: 1e-4}]\n", "put the value in quotes"),
    (IMAGE, IMAGE + "    env: [{name: A, value: 24:00:00}, {name: B, value: 2026-01-02}]\n", None),
    (IMAGE, IMAGE + "    env: [{value: a}]\n", "add name"),
    (IMAGE, IMAGE + "    command: python train.py\n", 'start each entry with "- "'),
    (IMAGE, IMAGE + "    args: [--nodes, 2]\n", "put the value in quotes"),
    (IMAGE, IMAGE + "    ports: [{containerPort: '80'}]\n", "write a whole number"),
    ("      limits:\n", "      cpu: 1\n      limits:\n", "move it to limits or requests"),
    ("      limits:\n", "      limits:\n        memory: 64GB\n", "write it like"),
    ("      limits:\n", "      limits:\n        cpu: 0.5\n", None),
    ("    - name: shm\n", "    - name: dshm\n", "add it to volumes"),
    ("name: pytorch", "name: Py_Torch", 'write "py-torch"'),
]


def refused(kube, text, tmp_path):
    (tmp_path / "job.yaml").write_text(text)
    done = kube.kubectl("create", "--dry-run=server", "-f", str(tmp_path / "job.yaml"), check=False)
    return done.returncode != 0


@pytest.mark.integration
@pytest.mark.parametrize(("old", "new", "fix"), EDITS, ids=[new or "none" for _, new, _ in EDITS])
def test_a_pod_is_at_fault_when_the_api_server_refuses_it(kube, tmp_path, old, new, fix):
    assert old in POD
    text = POD.replace(old, new, 1)
    kube.ensure_namespace("training")
    errors = check(text).errors
    assert [each.fix[: len(fix)] for each in errors] == [fix] if fix else not errors
    assert {each.rule for each in errors} <= {"field-unknown", "field-invalid", "name-invalid"}
    assert refused(kube, text, tmp_path) == bool(fix)


def changed(objects, **spec):
    objects[0]["spec"] |= spec
    return objects[0]


OTHER_APP = {"matchLabels": {"app": "serve"}}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("job", "fix"),
    [
        (kinds.job(2, template())[0], None),
        (kinds.job(2, template(restartPolicy="never"))[0], "set restartPolicy to Never or"),
        (changed(kinds.job(2, template()), completionMode="indexed"), 'write "Indexed"'),
        (changed(kinds.job(2, template()), completions=None), "set completions to 2"),
        (changed(kinds.job(2, template()), completions=None, parallelism=None), None),
        (kinds.deployment(1, template(restartPolicy="Always"))[0], None),
        (kinds.deployment(1, template(restartPolicy="Never"))[0], "set restartPolicy to Always"),
        (changed(kinds.deployment(1, template()), selector=OTHER_APP), 'set app: "serve"'),
        (changed(kinds.stateful_set(1, template()), selector=OTHER_APP), 'set app: "serve"'),
    ],
)
def test_a_built_in_kind_is_at_fault_when_the_api_server_refuses_it(kube, tmp_path, job, fix):
    kube.ensure_namespace("training")
    errors = check(job).errors
    assert [each.fix[: len(fix)] for each in errors] == [fix] if fix else not errors
    assert refused(kube, as_text(job), tmp_path) == bool(fix)


def test_a_selector_that_is_not_filled_in_is_no_error():
    job = changed(kinds.deployment(1, template()), selector={"matchLabels": {"app": "$APP"}})
    assert not check(job).errors


@pytest.mark.integration
@pytest.mark.parametrize(
    ("job", "fix"),
    [
        (changed(kinds.volcano_job(1, template()), minavailable=1), 'write "minAvailable"'),
        (changed(kinds.jobset(1, template()), parallelism=1), "move it to a batch Job's spec"),
        (changed(kinds.pytorch_job(2, template()), nprocPerNode=8), "put the value in quotes"),
        (kinds.jobset(1, template({"cpu": 0.5}))[0], "put the value in quotes"),
        (
            kinds.job(1, template(restartPolicy="Always"))[0],
            "set restartPolicy to Never or OnFailure",
        ),
    ],
)
def test_other_kinds(kube, job, fix):
    assert [each.fix for each in check(job).errors] == [fix]
    with pytest.raises(ApiError):
        kube.dry_run(job)


@pytest.mark.integration
def test_quantities_are_read_as_the_api_server_reads_them(kube):
    dice = random.Random(1)
    numbers = [
        "1",
        "0",
        "12",
        "007",
        "1.5",
        ".5",
        "2.",
        "+3",
        "-1",
        "1.0005",
        "1,5",
        "1_0",
        "\u0663",
    ]
    suffixes = [
        "",
        "",
        "m",
        "k",
        "K",
        "M",
        "G",
        "Gi",
        "gi",
        "GB",
        "GiB",
        " Gi",
        "e3",
        "E-2",
        "e",
        "u",
    ]
    for written in sorted({dice.choice(numbers) + dice.choice(suffixes) for _ in range(150)}):
        job = kinds.pod({"memory": written})
        try:
            kube.dry_run(job)
            accepted = True
        except ApiError:
            accepted = False
        assert ("error field-invalid" not in verdicts(check(json.dumps(job)))) == accepted, written


def test_a_field_like_no_other_may_be_newer_than_we_are():
    (finding,) = check(kinds.pod(quantumEntanglement=True)).findings
    assert (finding.rule, finding.severity) == ("field-unknown", "warning")


def test_what_a_webhook_fills_in_is_not_missing():
    job = changed(kinds.jobset(1, template()), failurePolicy={"rules": [{"action": "FailJobSet"}]})
    assert check(job).findings == ()


@pytest.mark.parametrize(
    "field",
    [
        "env: HF_TOKEN=s3cret",
        "env: [HF_TOKEN=s3cret]",
        "env: [{HF_TOKEN=s3cret}]",
        "env: [{HF_TOKEN=s3cret$SUFFIX}]",
        "env: {HF_TOKEN: s3cret}",
        "env: [{name: PIN, value: 735199}]",
        "env: [{name: A, valueFrom: s3cret}]",
        "command: python train.py --token s3cret",
        "command: python train.py --token s3cret $MORE",
        "args: [--pin, 735199]",
        "args: [--token: s3cret]",
    ],
)
def test_a_mistyped_value_is_never_repeated(field):
    report = check(POD.replace(IMAGE, f"{IMAGE}    {field}\n"))
    said = str((report.findings, report.unchecked))
    assert report.findings or report.unchecked
    assert "s3cret" not in said
    assert "735199" not in said
