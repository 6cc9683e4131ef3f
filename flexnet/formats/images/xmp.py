"""Makes XMP agree with a copy that lacks its source's attachments."""

import re

# The namespaces that describe a gain map, a video or a depth map after the picture.
_ATTACHED = (
    rb"http://ns\.google\.com/photos/1\.0/(?:container|camera|depthmap|image)/[\w/]*"
    rb"|http://ns\.adobe\.com/(?:hdr-gain-map/1\.0|xmp/note)/|http://ns\.apple\.com/HDRGainMap/1\.0/"
)
_KINDS = {
    "gain map": rb"GainMap|hdrgm:",
    "video": rb"MotionPhoto|MicroVideo",
    "depth map": rb"GDepth:|\"Depth\"",
}
_VALUE = rb"""\s*=\s*(?:"[^"]*"|'[^']*')"""


def listed_attachments(xmp: bytes | None) -> list[str]:
    uses = re.sub(rb"xmlns:\w+" + _VALUE, b"", xmp or b"")
    return [name for name, pattern in _KINDS.items() if re.search(pattern, uses)]


def without_attachments(xmp: bytes) -> bytes:
    for prefix in set(re.findall(rb"""xmlns:(\w+)\s*=\s*["'](?:%s)["']""" % _ATTACHED, xmp)):
        xmp = re.sub(rb"<%s:\w+[^<>]*/>" % prefix, b"", xmp)
        xmp = re.sub(rb"<(%s:\w+)[\s>].*?</\1>" % prefix, b"", xmp, flags=re.DOTALL)
        xmp = re.sub(rb"\s(?:%s:\w+|xmlns:%s)" % (prefix, prefix) + _VALUE, b"", xmp)
    return xmp
