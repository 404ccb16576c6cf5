"""MkDocs hooks for what lies outside docs/: the README as the home page, and linked files.

The pages' links are written for a Git host. One that leads nowhere is left for MkDocs to report.
"""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

_LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")
"""A link's path, without its anchor. A URL has a colon, and does not match."""
_SHOWN_AS_THEY_ARE = ".md", ".png", ".svg", ".html", ".pdf"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = [_source(file) for file in files.documentation_pages()]
    wanted = [_checkout(config) / "README.md"]
    wanted += [target for page in pages for target in _linked_from(page)]
    while wanted:
        path = wanted.pop()
        if (address := _address(path, config)) and address not in files.src_uris:
            files.append(File.generated(config, address, abs_src_path=str(path)))
            wanted += _linked_from(path) if path.suffix == ".md" else []
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    folder, here = _source(page.file).parent, posixpath.dirname(page.file.src_uri) or "."

    def relinked(link: re.Match[str]) -> str:
        address = _address((folder / unquote(link[0])).resolve(), config)
        return posixpath.relpath(address, here) if address else link[0]

    return _LINK.sub(relinked, markdown)


def _checkout(config: MkDocsConfig) -> Path:
    return Path(config.docs_dir).resolve().parent


def _source(file: File) -> Path:
    return Path(str(file.abs_src_path)).resolve()


def _linked_from(page: Path) -> list[Path]:
    links = _LINK.findall(page.read_text(encoding="utf-8"))
    return [(page.parent / unquote(link)).resolve() for link in links]


def _address(path: Path, config: MkDocsConfig) -> str | None:
    """Where the site has this file. None if it is no file of the checkout."""
    checkout, docs = _checkout(config), Path(config.docs_dir).resolve()
    if not (path.is_file() and path.is_relative_to(checkout)):
        return None
    if path == checkout / "README.md":
        return "index.md"
    if path.is_relative_to(docs):
        return path.relative_to(docs).as_posix()
    ending = "" if path.suffix in _SHOWN_AS_THEY_ARE else ".txt"  # Or a browser would download it.
    return f"repository/{path.relative_to(checkout).as_posix()}{ending}"
