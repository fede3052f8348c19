"""An XMP document: its lists of keywords, and a first version from what a photo holds itself."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lxml import etree
from PIL import ExifTags, IptcImagePlugin
from PIL.ImageFile import ImageFile

from ..._shared.vision.images import UnreadableImage, open_header

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "costa": "urn:shiftkit:costa:1.0#",
}
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A program that finds a sidecar prefers it, so it must hold these. Anything else would do harm:
# Immich would take a stale date from it, and darktable would develop the photo twice.
_COPIED = (
    "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList", "dc:description", "xmp:Rating",
)  # fmt: skip
_CONTAINERS = {"digiKam:TagsList": "rdf:Seq", "dc:description": "rdf:Alt"}
_IPTC_KEYWORDS, _IPTC_CAPTION = (2, 25), (2, 120)
_BLANK = '<x:xmpmeta xmlns:x="{x}"><rdf:RDF xmlns:rdf="{rdf}"/></x:xmpmeta>'.format(**NAMESPACES)


class Packet:
    """Raises ValueError unless `content` is XMP or empty."""

    def __init__(self, content: bytes) -> None:
        parser = etree.XMLParser(resolve_entities=False, no_network=True)
        try:
            root = etree.fromstring(content if content.strip() else _BLANK, parser)
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from None
        self._document = root.getroottree()
        rdf = next(self._document.iter(_name("rdf:RDF")), None)
        if rdf is None:
            raise ValueError("it is not XMP")
        self._rdf = rdf

    @classmethod
    def from_photo(cls, photo: Path) -> "Packet":
        """The keywords, caption and rating of the photo's own XMP, IPTC and EXIF."""
        packet = cls(b"")
        with suppress(UnreadableImage), open_header(photo) as image:
            with suppress(ValueError):
                packet._copy_from(cls((image.info.get("xmp") or b"").rstrip(b"\0")))
            packet._add_older_metadata(image)
        return packet

    def _copy_from(self, other: "Packet") -> None:
        for name in _COPIED:
            for value in other._find(name)[:1]:
                field = _child(self._description(), name)
                field.text = value if isinstance(value, str) else value.text
                field.extend(() if isinstance(value, str) else value)

    def _find(self, name: str) -> list[Any]:
        """A property's elements, or its text where it is written as an attribute."""
        path = f"rdf:Description/{name} | rdf:Description/@{name}"
        return self._rdf.xpath(path, namespaces=NAMESPACES)

    def _add_older_metadata(self, image: ImageFile) -> None:
        iptc = IptcImagePlugin.getiptcinfo(image) or {}
        self.update("dc:subject", add=_texts(iptc.get(_IPTC_KEYWORDS)))
        if not self.has("dc:description") and (caption := _texts(iptc.get(_IPTC_CAPTION))):
            self.update("dc:description", add=caption[:1])
            language = "{http://www.w3.org/XML/1998/namespace}lang"
            self._list("dc:description")[0].set(language, "x-default")
        rating = image.getexif().get(ExifTags.Base.Rating)
        if not self.has("xmp:Rating") and isinstance(rating, int):
            _child(self._description(), "xmp:Rating").text = str(rating)

    def has(self, name: str) -> bool:
        return bool(self._find(name))

    def values(self, name: str) -> list[str]:
        if not self.has(name):
            return []
        return [entry.text or "" for entry in self._list(name).iterfind("rdf:li", NAMESPACES)]

    def update(self, name: str, *, add: list[str], remove: list[str] | None = None) -> None:
        if not (add or self.has(name)):
            return
        container = self._list(name)
        for entry in container.findall("rdf:li", NAMESPACES):
            if entry.text in (remove or ()) and entry.text not in add:
                container.remove(entry)
        for value in add:
            if value not in self.values(name):
                _child(container, "rdf:li").text = value

    def pop(self, name: str) -> list[str]:
        """Remove a list, and return what it held."""
        values = self.values(name)
        if self.has(name):
            field = self._list(name).getparent()
            field.getparent().remove(field)
        return values

    def to_bytes(self) -> bytes:
        return etree.tostring(self._document, encoding="utf-8", xml_declaration=False) + b"\n"

    def _description(self) -> etree._Element:
        description = self._rdf.find("rdf:Description", NAMESPACES)
        if description is None:
            description = _child(self._rdf, "rdf:Description")
            description.set(_name("rdf:about"), "")
        return description

    def _list(self, name: str) -> etree._Element:
        """The Bag, Seq or Alt of a property, made if it is missing."""
        field = self._rdf.find(f"rdf:Description/{name}", NAMESPACES)
        if field is None:
            holder = self._rdf.find(f"rdf:Description[@{name}]", NAMESPACES)
            description = self._description() if holder is None else holder
            field = _child(description, name)
            field.text = description.attrib.pop(_name(name), None)
        container = field.find("rdf:*", NAMESPACES)
        if container is None:
            container = _child(field, _CONTAINERS.get(name, "rdf:Bag"))
            if lone := (field.text or "").strip():  # some programs write one keyword without a list
                _child(container, "rdf:li").text = lone
            field.text = None
        return container


def _texts(field: bytes | list[bytes] | None) -> list[str]:
    values = field if isinstance(field, list) else [field]
    return [NOT_IN_XML.sub("", value.decode(errors="replace")) for value in values if value]


def _name(prefixed: str) -> str:
    prefix, name = prefixed.split(":")
    return f"{{{NAMESPACES[prefix]}}}{name}"


def _child(parent: etree._Element, prefixed: str) -> etree._Element:
    prefix = prefixed.partition(":")[0]
    return etree.SubElement(parent, _name(prefixed), nsmap={prefix: NAMESPACES[prefix]})
