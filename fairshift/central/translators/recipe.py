"""The settings that shape a GAN. With the source rows and the seed, they key the cache."""

from typing import Literal

from pydantic import Field, PositiveInt

from fairshift.settings import Options


class Recipe(Options):
    """The defaults suit tables. docs/centralized.md lists those for images."""

    translator_layers: Literal["dense", "convolutional"] = "dense"
    """Dense, or convolutional as in the paper, which needs pixels."""
    translator_steps: PositiveInt = 1000
    """The GAN's training steps."""
    translator_batch_size: int = Field(64, ge=2, le=8192)
    """The GAN's batch size."""
    translator_learning_rate: float = Field(5e-3, gt=0)
    """The GAN's learning rate, for Adam."""
    translator_width: int = Field(64, ge=1, le=1024)
    """The width of the generator's first layer."""
    translator_blocks: int = Field(1, ge=0, le=32)
    """The generator's residual blocks."""
    critic_depth: int = Field(2, ge=1, le=8)
    """The critic's layers."""
    critic_steps: int = Field(2, ge=1, le=100)
    """The critic's steps for each of the generator's."""
    tell_cell: bool = True
    """Whether generator and critic are conditioned on a row's label, or its label and group."""
