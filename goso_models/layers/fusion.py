"""One stage's fusion layer (Eq. 4): a pre-norm transformer block across two images, then a map to the final width."""

from torch import Tensor, nn
from torch.nn import functional

from goso_models.layers.attention import Form, Side, attend_by_token, attend_on_average, exchange

_HEAD_WIDTH = 64
_MLP_RATIO = 4


def head_count(width: int) -> int:
    return next(count for count in range(max(1, width // _HEAD_WIDTH), 0, -1) if width % count == 0)


class FusionLayer(nn.Module):
    """With `lite`, the token mean is taken right after attention."""

    def __init__(self, form: Form, width: int, final_width: int, lite: bool) -> None:
        super().__init__()
        self.form, self.lite, self.heads = form, lite, head_count(width)
        # The mean commutes with the last two maps. Taking it after them, as the paper's costs do, only takes longer.
        self.mean_last = False
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, _MLP_RATIO * width), nn.Linear(_MLP_RATIO * width, width)
        self.to_final_width = nn.Linear(width, final_width)

    def prepare(self, tokens: Tensor) -> Side:
        """The step for each image: `tokens` is ... × tokens × width."""
        qkv = self.qkv(self.attention_norm(tokens)).unflatten(-1, (3, self.heads, -1))
        return Side(tokens.mean(-2, keepdim=True) if self.lite else tokens, *qkv.transpose(-4, -2).unbind(-3))

    def forward(self, crops: Side, photographs: Side) -> tuple[Tensor, Tensor]:
        """The step for each pair: GAP(Z) of both halves, each B × crops × photographs × final width."""
        halves = exchange(self.form, attend_on_average if self.lite else attend_by_token, crops, photographs)
        return self._pool(crops.tokens.unsqueeze(2), halves[0]), self._pool(photographs.tokens.unsqueeze(1), halves[1])

    def _pool(self, tokens: Tensor, attended: Tensor) -> Tensor:
        tokens = tokens + self.projection(attended.contiguous())
        hidden = functional.gelu(self.expand(self.mlp_norm(tokens)))
        if not self.mean_last:
            tokens, hidden = _token_mean(tokens), _token_mean(hidden)
        return _token_mean(self.to_final_width(tokens + self.contract(hidden))).squeeze(-2)


def _token_mean(tokens: Tensor) -> Tensor:
    # `mean` would copy bfloat16 to float32 first; `sum` accumulates in float32 as it goes.
    count = tokens.shape[-2]
    return tokens if count == 1 else tokens.sum(-2, keepdim=True, dtype=tokens.dtype) / count
