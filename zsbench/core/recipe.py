"""How a dataset was made, so that new inputs and label names can be treated in the same way."""

from typing import Literal

from pydantic import BaseModel

StepsAxis = Literal["first", "last"]


class Recipe(BaseModel):
    embeddings: dict[str, str] = {}
    """The file or the encoder from which each embedding came."""
    aliases: dict[str, str] = {}
    backbone: str | None = None
    fps: float | None = None
    feature_key: str | None = None
    steps_axis: StepsAxis | None = None
    columns: list[str] | None = None
    """The features' names in their source's order, where they have any. A dataset sorts them."""
