"""Vectors of words under CKKS.

CKKS adds approximately. Each word goes in as two 32-bit halves, whose sums come out well within 0.5 of the truth and
are rounded. So the result is exact, and the decryption error, from which the secret key could be worked out
(Li and Micciancio 2021), is never given out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedids.errors import import_extra
from fedids.federation.privacy.fixed_point import WORD

# 109 bits of modulus at degree 4096 is 128-bit security. The first two primes hold the scale and a sum of halves.
_DEGREE, _PRIMES, _SCALE = 4096, [42, 42, 25], 2.0**32
_SLOTS = _DEGREE // 2


@dataclass(frozen=True)
class Key:
    context: Any

    @classmethod
    def generate(cls) -> "Key":
        tenseal = import_extra("tenseal", "he")
        context = tenseal.context(tenseal.SCHEME_TYPE.CKKS, _DEGREE, coeff_mod_bit_sizes=_PRIMES, n_threads=1)
        context.global_scale = _SCALE
        return cls(context)

    def public(self) -> "Key":
        """A copy that can encrypt and add, but not decrypt."""
        content = self.context.serialize(save_secret_key=False, save_relin_keys=False)
        return Key(import_extra("tenseal", "he").context_from(content, n_threads=1))

    def encrypt(self, words: np.ndarray) -> tuple[bytes, ...]:
        tenseal = import_extra("tenseal", "he")
        halves = words.view("<u4").astype(np.float64)
        return tuple(
            tenseal.ckks_vector(self.context, halves[start : start + _SLOTS].tolist()).serialize()
            for start in range(0, len(halves), _SLOTS)
        )

    def load(self, blocks: Sequence[bytes], length: int) -> list[Any]:
        """Ciphertexts that add with `+`. Raises ValueError unless they hold `length` words."""
        tenseal = import_extra("tenseal", "he")
        try:
            vectors = [tenseal.ckks_vector_from(self.context, block) for block in blocks]
        except RuntimeError as error:
            raise ValueError("not a ciphertext") from error
        if [v.size() for v in vectors] != [min(_SLOTS, 2 * length - start) for start in range(0, 2 * length, _SLOTS)]:
            raise ValueError("a ciphertext of the wrong length")
        return vectors

    def decrypt(self, blocks: Sequence[bytes], length: int) -> np.ndarray:
        halves = np.rint(np.concatenate([vector.decrypt() for vector in self.load(blocks, length)])).astype(WORD)
        return halves[0::2] + (halves[1::2] << 32)
