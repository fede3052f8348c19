"""Puts the shared code into the build, whether `_shared` is a link, a folder or a text file.

Git stores the link as a text file on Windows and in ZIP downloads. An sdist must build alone,
so each package has its own copy of this hook.
"""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedCode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # By its folder, since a distribution's name may differ from the one that is imported.
        (link,) = Path(self.root, "src").glob("*/_shared")
        package = f"{link.parent.name}/_shared"
        source = link.parent / link.read_text().strip() if link.is_file() else link
        if version == "editable":
            if link.is_file():  # a module with a __path__ serves as the package
                link.with_suffix(".py").write_text(f"__path__ = [{str(source.resolve())!a}]\n")
            return
        target = package if self.target_name == "wheel" else f"src/{package}"
        build_data["force_include"][str(source.resolve(strict=True))] = target
