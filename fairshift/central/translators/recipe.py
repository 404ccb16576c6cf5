"""The settings that shape a GAN. With the source rows and the seed, they key the cache."""

from typing import Literal

from pydantic import Field, PositiveInt

from fairshift.settings import Options


class Recipe(Options):
    """The defaults suit tables. docs/centralized.md explains each key."""

    translator_layers: Literal["dense", "convolutional"] = "dense"
    translator_steps: PositiveInt = 1000
    translator_batch_size: int = Field(64, ge=2, le=8192)
    translator_learning_rate: float = Field(5e-3, gt=0)
    translator_width: int = Field(64, ge=1, le=1024)
    translator_blocks: int = Field(1, ge=0, le=32)
    critic_depth: int = Field(2, ge=1, le=8)
    critic_steps: int = Field(2, ge=1, le=100)
    tell_cell: bool = True
