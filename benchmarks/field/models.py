"""Keras models of the kinds that people train, for any of Keras's back ends.

Each function takes the size, "full" or "small". The small one only shows that the program runs.
"""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers

from workloads.common import normal, pick

rng = np.random.default_rng(0)


@dataclass(frozen=True)
class Training:
    """A compiled model, with the arrays of one epoch."""

    model: keras.Model
    x: np.ndarray
    y: np.ndarray
    batch_size: int


def ids(limit: int, *shape: int) -> np.ndarray:
    return rng.integers(1, limit, shape, dtype=np.int32)


def from_logits() -> keras.Loss:
    return keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def compiled(
    inputs: keras.KerasTensor,
    outputs: keras.KerasTensor,
    optimizer: str | keras.Optimizer,
    loss: str | keras.Loss,
) -> keras.Model:
    model = keras.Model(inputs, outputs)
    model.compile(optimizer, loss)
    return model


def transformer(
    x: keras.KerasTensor, depth: int, heads: int, is_causal: bool = False
) -> keras.KerasTensor:
    width = x.shape[-1]
    for _ in range(depth):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(heads, width // heads)(y, y, use_causal_mask=is_causal)
        x = x + layers.Dense(width)(layers.Dense(4 * width, "gelu")(layers.LayerNormalization()(x)))
    return layers.LayerNormalization()(x)


def tabular(size: str) -> Training:
    count = 32 * pick(size, small=2, full=500)
    rows = keras.Input((30,))
    hidden = layers.Dense(64, "relu")(layers.Dense(64, "relu")(rows))
    model = compiled(rows, layers.Dense(1)(hidden), "adam", "mse")
    return Training(model, normal(rng, count, 30), normal(rng, count, 1), 32)


def recommender(size: str) -> Training:
    rows, batch_size, steps = pick(size, small=(50, 4, 2), full=(500_000, 4096, 40))
    features = keras.Input((8,), dtype="int32")
    x = layers.Concatenate()([layers.Embedding(rows, 32)(features[:, k]) for k in range(8)])
    x = layers.Dense(256, "relu")(layers.Dense(512, "relu")(x))
    model = compiled(features, layers.Dense(1, dtype="float32")(x), "adagrad", "mse")
    count = batch_size * steps
    return Training(model, ids(rows, count, 8), normal(rng, count, 1), batch_size)


def lstm_language(size: str) -> Training:
    length, width, batch_size, steps = pick(size, small=(4, 8, 2, 2), full=(100, 512, 64, 24))
    words, count = 10_000, batch_size * steps
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(words, width)(tokens)
    for _ in range(2):
        x = layers.LSTM(width, return_sequences=True)(x)
    model = compiled(tokens, layers.Dense(words, dtype="float32")(x), "adam", from_logits())
    return Training(model, ids(words, count, length), ids(words, count, length), batch_size)


def classifier(
    make: Callable[..., keras.Model], side: int, batch_size: int, steps: int
) -> Training:
    shape, count = (side, side, 3), batch_size * steps
    images = keras.Input(shape, dtype="uint8")
    body = make(weights=None, include_top=False, pooling="avg", input_shape=shape)
    logits = layers.Dense(1000, dtype="float32")(body(layers.Rescaling(1 / 128, -1)(images)))
    model = compiled(images, logits, keras.optimizers.SGD(1e-3, 0.9), from_logits())
    pixels = rng.integers(0, 256, (count, *shape), dtype=np.uint8)
    return Training(model, pixels, ids(1000, count), batch_size)


def resnet50(size: str) -> Training:
    sizes = pick(size, small=(32, 2, 2), full=(224, 128, 10))
    return classifier(keras.applications.ResNet50, *sizes)


def convnext(size: str) -> Training:
    sizes = pick(size, small=(32, 2, 2), full=(224, 32, 16))
    return classifier(keras.applications.ConvNeXtTiny, *sizes)


def unet(size: str) -> Training:
    side, batch_size, steps = pick(size, small=(8, 2, 2), full=(256, 16, 12))
    *outer_widths, inner_width = pick(size, small=[8, 8], full=[32, 64, 128, 256])

    def convolved_twice(x: keras.KerasTensor, width: int) -> keras.KerasTensor:
        for _ in range(2):
            x = layers.GroupNormalization(8)(layers.Conv2D(width, 3, padding="same")(x))
            x = layers.Activation("silu")(x)
        return x

    x = images = keras.Input((side, side, 1))
    skips = []
    for width in outer_widths:
        skips.append(convolved_twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolved_twice(x, inner_width)
    for width in reversed(outer_widths):
        enlarged = layers.Conv2DTranspose(width, 2, 2)(x)
        x = convolved_twice(layers.Concatenate()([enlarged, skips.pop()]), width)
    model = compiled(images, layers.Conv2D(1, 1, dtype="float32")(x), "adam", "mse")
    shape = (batch_size * steps, side, side, 1)
    return Training(model, normal(rng, *shape), normal(rng, *shape), batch_size)


def language_model(length: int, width: int, depth: int, steps: int) -> Training:
    words, batch_size = 8192, 2
    tokens = keras.Input((length,), dtype="int32")
    x = transformer(layers.Embedding(words, width)(tokens), depth, heads=8, is_causal=True)
    logits = layers.Dense(words, dtype="float32")(x)
    model = compiled(tokens, logits, keras.optimizers.AdamW(1e-4), from_logits())
    shape = (batch_size * steps, length)
    return Training(model, ids(words, *shape), ids(words, *shape), batch_size)


def long_context(size: str) -> Training:
    return language_model(*pick(size, small=(16, 16, 1, 2), full=(4096, 512, 4, 12)))


def context_32768(size: str) -> Training:
    """The same model on eight times the length, to show how its memory grows."""
    return language_model(*pick(size, small=(32, 16, 1, 2), full=(32768, 512, 4, 2)))


class AddPositions(layers.Layer):  # type: ignore[misc]
    def build(self, shape: tuple[int, ...]) -> None:
        self.positions = self.add_weight(shape[1:], "random_normal")

    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return x + self.positions


def vit(size: str) -> Training:
    """ViT-B/16, which averages its 196 patches in place of a class token."""
    side, width, depth, batch_size, steps = pick(
        size, small=(32, 24, 1, 2, 2), full=(224, 768, 12, 32, 12)
    )
    images = keras.Input((side, side, 3), dtype="uint8")
    patches = layers.Conv2D(width, 16, 16)(layers.Rescaling(1 / 128, -1)(images))
    x = transformer(AddPositions()(layers.Reshape((-1, width))(patches)), depth, heads=12)
    logits = layers.Dense(1000, dtype="float32")(layers.GlobalAveragePooling1D()(x))
    model = compiled(images, logits, keras.optimizers.AdamW(1e-4), from_logits())
    count = batch_size * steps
    pixels = rng.integers(0, 256, (count, side, side, 3), dtype=np.uint8)
    return Training(model, pixels, ids(1000, count), batch_size)


def gpt2_small(size: str) -> Training:
    """124 million weights, with the output tied to the embedding."""
    words, length, width, depth, steps = pick(
        size, small=(50, 8, 24, 1, 2), full=(50257, 512, 768, 12, 12)
    )
    tokens, batch_size = keras.Input((length,), dtype="int32"), 4
    table = layers.ReversibleEmbedding(words, width)
    x = transformer(AddPositions()(table(tokens)), depth, heads=12, is_causal=True)
    model = compiled(tokens, table(x, reverse=True), keras.optimizers.AdamW(1e-4), from_logits())
    shape = (batch_size * steps, length)
    return Training(model, ids(words, *shape), ids(words, *shape), batch_size)
