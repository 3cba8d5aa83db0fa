"""Chooses the encoder for a model by its name and architecture. Importing this loads no library.

What is loaded here may be a class in a file. So a name that comes from a dataset or a saved model
goes through `refuse_stored_code` first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from zsbench._utils.errors import InputError, Unsupported, plugin_code, require_extra
from zsbench.core.task import Precision
from zsbench.encoders import hub
from zsbench.encoders.adapters import PluginPictures, PluginTexts, encoder_class
from zsbench.encoders.base import PictureEncoder, TextEncoder
from zsbench.encoders.kinds import SYNTHETIC_SPACE
from zsbench.encoders.names import Spelling, lasting_name
from zsbench.encoders.plugin import has_method

_JOINT = ("clip", "siglip", "siglip2")
_PICTURE_SIDES = tuple(f"{kind}_vision_model" for kind in _JOINT)
_named: ContextVar[str | None] = ContextVar("named", default=None)


def pinned(name: str) -> str:
    """The spelling under which a model is stored: with its commit, or its absolute path."""
    name = lasting_name(name)
    plugin, model = Spelling.of(name)
    if name == SYNTHETIC_SPACE:
        return name
    if name.endswith(".py") and not plugin and not Path(name).is_dir():
        raise InputError(f"name the class too, as in {name}:MyEncoder")
    if not plugin:
        require_extra("extract", "a pretrained model", "transformers")
        return hub.pinned(model)
    require_extra("extract", "an encoder", "PIL")
    with plugin_code(f"encoder {name} failed in pin()"):
        return str(Spelling(plugin, encoder_class(name).pin(model)))


def plugin_has(name: str, method: str) -> bool:
    return has_method(encoder_class(name), method)


def has_regions(name: str) -> bool:
    """For a joint model."""
    return not Spelling.of(name).plugin or plugin_has(name, "encode_regions")


def is_joint(name: str) -> bool:
    """Whether a model puts pictures and words in one space."""
    name = pinned(name)
    if Spelling.of(name).plugin:
        return plugin_has(name, "encode_pictures") and plugin_has(name, "encode_texts")
    return hub.architecture(name, "a backbone") in _JOINT


def require_picture_libraries() -> None:
    require_extra("extract", "reading pictures and videos", "transformers", "av", "pillow_heif")


def load_picture_encoder(
    name: str, precision: Precision = "float32", own_processor: bool = True
) -> PictureEncoder:
    require_picture_libraries()
    from zsbench.encoders.joint import JointPictures
    from zsbench.encoders.pictures import Backbone

    name = pinned(name)
    if Spelling.of(name).plugin:
        if not plugin_has(name, "encode_pictures"):
            raise InputError(f"{name} cannot read pictures: its class has no encode_pictures()")
        return PluginPictures(name, precision)
    config = hub.read_config(name, "a backbone for pictures")
    if config.model_type == "timm_wrapper":
        return PluginPictures(pinned(f"timm:{name}"), precision)
    if config.model_type in _JOINT + _PICTURE_SIDES:
        return JointPictures(name, config, precision, own_processor)
    return Backbone(name, config, precision)


def load_text_encoder(
    name: str, precision: Precision = "float32", device: str = "auto", own_settings: bool = True
) -> TextEncoder:
    if name == SYNTHETIC_SPACE:
        from zsbench.encoders.text import SyntheticTexts

        return SyntheticTexts()
    name = pinned(name)
    if Spelling.of(name).plugin:
        if not plugin_has(name, "encode_texts"):
            raise InputError(f"{name} cannot embed text: its class has no encode_texts()")
        return PluginTexts(name, precision, device)
    config = hub.read_config(name, "an encoder of text")
    if config.model_type in _JOINT:
        from zsbench.encoders.joint import JointTexts

        return JointTexts(name, precision, device)
    of_pictures = hasattr(config, "vision_config") or hasattr(config, "num_channels")
    if of_pictures or config.model_type == "timm_wrapper":
        raise InputError(
            f"{name} cannot embed text: its architecture is {config.model_type}. Give a sentence "
            "encoder, or a whole CLIP, SigLIP or SigLIP 2 model"
        )
    require_extra("extract", "a sentence encoder", "sentence_transformers")
    with hub.loading(name, "an encoder of text"):  # A run counts the import as part of the model.
        from zsbench.encoders.sentences import SentenceEncoder
    return SentenceEncoder(name, precision, device, own_settings)


def text_encoder(space: str, device: str = "cpu") -> TextEncoder:
    """For a method: the text side of a space, or `Unsupported` if it cannot be loaded."""
    with for_a_method(space):
        return load_text_encoder(space, device=device)


@contextmanager
def named_by_user(space: str) -> Iterator[None]:
    """Within this, a method may load that one encoder even if it is a class in a file."""
    token = _named.set(space)
    try:
        yield
    finally:
        _named.reset(token)


@contextmanager
def for_a_method(space: str) -> Iterator[None]:
    """Around the loading of a space's text side. It runs no file that the user has not named."""
    if Spelling.of(space).file and space != _named.get():
        raise Unsupported(
            f"it needs the text encoder of its space, but {space} is a class in a file, which a "
            "dataset cannot make zsbench run. Install that encoder as a plugin, and import again"
        )
    try:
        yield
    except InputError as error:
        raise Unsupported(f"it needs the text encoder of its space, but: {error}") from None
