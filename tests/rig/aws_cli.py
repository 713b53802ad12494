"""Stands in for the two `aws` commands that a deploy runs."""

import argparse
import json
import os
import sys
from urllib.request import urlopen


def get_token(options):
    url = f"{os.environ['AWS_ENDPOINT_URL']}/rig/token/{options.cluster_name}"
    with urlopen(url) as answer:
        token = answer.read().decode()
    version = "client.authentication.k8s.io/v1beta1"
    return {"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}


def describe_file_systems(options):
    import botocore.session
    import jmespath

    fsx = botocore.session.get_session().create_client("fsx", options.region)
    found = fsx.describe_file_systems(FileSystemIds=[options.file_system_ids])
    return jmespath.search(options.query, found)


if __name__ == "__main__":
    commands = {"eks get-token": get_token, "fsx describe-file-systems": describe_file_systems}
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("--region", "--output", "--cluster-name", "--file-system-ids", "--query"):
        parser.add_argument(flag)
    print(json.dumps(commands[" ".join(sys.argv[1:3])](parser.parse_args(sys.argv[3:]))))
