"""Writes labels as keywords in XMP sidecars. A photo is never touched.

digiKam and darktable read ``photo.jpg.xmp``. Lightroom reads only ``photo.xmp``, and only beside a
RAW file, so that one is written too where it or such a file exists. Each sidecar notes which
keywords are ours, so that a later run replaces those and keeps all else.
"""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from .._shared.state import atomic_write
from .._shared.vision.images import RAW_SUFFIXES
from ..names import UNKNOWN_NAME
from .labels import Label

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "costa": "urn:shiftkit:costa:1.0#",
}
# Where a sidecar has one of these, its program reads that list in place of dc:subject.
_OWN_LISTS = ("lr:hierarchicalSubject", "digiKam:TagsList")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_sidecars(labels: Iterable[Label]) -> int:
    """Give each photo its keywords, and return how many sidecars hold them.

    A sidecar that is not XMP is named and left as it is.
    """
    written = 0
    for label in labels:
        for path in sidecars(Path(label.item)):
            try:
                tag(path, keywords(label))
                written += 1
            except (etree.XMLSyntaxError, ValueError) as error:
                warnings.warn(f"{path} is left as it is: {error}.", stacklevel=3)
    return written


def keywords(label: Label) -> list[str]:
    """The label, and the class of each other subject in the photo."""
    others = (box.label for box in label.boxes or () if box.label != UNKNOWN_NAME)
    return list(dict.fromkeys(_NOT_IN_XML.sub("", name) for name in (label.label, *others)))


def sidecars(photo: Path) -> list[Path]:
    found = [photo.with_name(f"{photo.name}.xmp")]
    raws = (photo.with_suffix(case) for s in RAW_SUFFIXES for case in (s, s.upper()))
    if photo.with_suffix(".xmp").exists() or any(raw.exists() for raw in raws):
        found.append(photo.with_suffix(".xmp"))
    return found


def tag(path: Path, names: list[str]) -> None:
    """Make `names` our keywords in one sidecar."""
    if path.is_symlink() and path.resolve().suffix.lower() != ".xmp":
        raise ValueError("it is a link to another kind of file")
    before = path.read_bytes() if path.exists() else b""
    document = _parse(before) if before.strip() else _blank()
    rdf = next(document.iter(_name("rdf:RDF")), None)
    if rdf is None:
        raise ValueError("it is not XMP")
    ours = _list(rdf, "costa:keywords")
    lists = [_list(rdf, "dc:subject")]
    lists += [_list(rdf, name) for name in _OWN_LISTS if _find(rdf, name) is not None]
    # A keyword that the user had given is theirs, and stays when the label changes.
    theirs = set(_values(lists[0])) - set(_values(ours))
    stale = set(_values(ours)) - set(names)
    for container in lists:
        _update(container, stale, names)
    _update(ours, stale, [name for name in names if name not in theirs])
    after = etree.tostring(document, encoding="utf-8", xml_declaration=False) + b"\n"
    if after != before:
        with atomic_write(path) as file:
            file.write(after)


def _parse(content: bytes) -> etree._ElementTree:
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    return etree.fromstring(content, parser).getroottree()


def _blank() -> etree._ElementTree:
    root = etree.Element(_name("x:xmpmeta"), nsmap={"x": NAMESPACES["x"]})
    _child(root, "rdf:RDF")
    return root.getroottree()


def _name(prefixed: str) -> str:
    prefix, name = prefixed.split(":")
    return f"{{{NAMESPACES[prefix]}}}{name}"


def _child(parent: etree._Element, prefixed: str) -> etree._Element:
    prefix = prefixed.partition(":")[0]
    return etree.SubElement(parent, _name(prefixed), nsmap={prefix: NAMESPACES[prefix]})


def _find(rdf: etree._Element, name: str) -> etree._Element | None:
    return rdf.find(f"rdf:Description/{name}", NAMESPACES)


def _list(rdf: etree._Element, name: str) -> etree._Element:
    """The Bag or Seq of a property, made if it is missing."""
    description = rdf.find("rdf:Description", NAMESPACES)
    if description is None:
        description = _child(rdf, "rdf:Description")
        description.set(_name("rdf:about"), "")
    field = _find(rdf, name)
    if field is None:
        field = _child(description, name)
        field.text = description.attrib.pop(_name(name), None)
    container = field.find("rdf:*", NAMESPACES)
    if container is None:
        container = _child(field, "rdf:Bag")
        if lone := (field.text or "").strip():  # some programs write one keyword without a list
            _child(container, "rdf:li").text = lone
        field.text = None
    return container


def _values(container: etree._Element) -> list[str]:
    return [entry.text or "" for entry in container.iterfind("rdf:li", NAMESPACES)]


def _update(container: etree._Element, remove: set[str], add: list[str]) -> None:
    for entry in container.findall("rdf:li", NAMESPACES):
        if entry.text in remove:
            container.remove(entry)
    for name in add:
        if name not in _values(container):
            _child(container, "rdf:li").text = name
