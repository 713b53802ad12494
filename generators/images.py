"""Where the images that clusterfit chooses are pulled from."""


def mirrored(image: str, mirror: str | None) -> str:
    """An image, repository or registry, given in full, as the mirror serves it."""
    return f"{mirror}/{image}" if mirror else image
