"""What the `backbone` setting may say: a network on the model hub, or a folder."""

import os
import re

SHORT_NAMES = {f"resnet{depth}": f"timm/resnet{depth}.a1_in1k" for depth in (18, 34, 50)}
_ON_THE_HUB = re.compile(r"timm/resnet(18|34|50|101|152)\.\w+")


def hub_name(backbone: str) -> str | None:
    """None if it is a folder."""
    name = SHORT_NAMES.get(backbone.lower(), backbone)
    return name if _ON_THE_HUB.fullmatch(name) else None


def full_name(backbone: str) -> str:
    """One spelling for each backbone, which means the same from any working folder."""
    return hub_name(backbone) or os.path.abspath(os.path.expanduser(backbone))
