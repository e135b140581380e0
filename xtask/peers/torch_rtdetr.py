"""D-FINE-S and RT-DETRv2-R18 in plain PyTorch, for timing on a machine without transformers.

The layers are those of trainer/models/src/rtdetr, and gpu-check compares the parameter counts.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

CLASSES, QUERIES, WIDTH, HEADS, LAYERS, BINS = 80, 300, 256, 8, 3, 33


class Unit(nn.Sequential):
    """A convolution, its norm, and what follows them."""

    def __init__(self, given: int, made: int, kernel: int, *after: nn.Module, **conv: Any) -> None:
        conv = {"padding": (kernel - 1) // 2, "bias": False} | conv
        super().__init__(nn.Conv2d(given, made, kernel, **conv), nn.BatchNorm2d(made), *after)

    def fold(self) -> Any:
        conv: Any = self[0]
        norm: Any = self[1]
        self[0], self[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
        return self[0]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def silu() -> nn.Module:
    return nn.SiLU(inplace=True)


def perceptron(*widths: int) -> nn.Sequential:
    layers = [(nn.Linear(a, b), relu()) for a, b in zip(widths, widths[1:], strict=False)]
    return nn.Sequential(*[it for pair in layers for it in pair][:-1])


class Residual(nn.Module):
    def __init__(self, given: int, made: int, is_first: bool) -> None:
        super().__init__()
        first = Unit(given, made, 3, relu(), stride=made // given)
        self.branch = nn.Sequential(first, Unit(made, made, 3))
        pooling = [nn.AvgPool2d(2, ceil_mode=True)] if made > given else []
        self.shortcut = nn.Sequential(*pooling, Unit(given, made, 1)) if is_first else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.branch(x) + self.shortcut(x), inplace=True)


def presnet18() -> tuple[list[nn.Module], list[int]]:
    stem = [Unit(3, 32, 3, relu(), stride=2), Unit(32, 32, 3, relu()), Unit(32, 64, 3, relu())]
    stages: list[nn.Module] = [
        nn.Sequential(Residual(max(64, made // 2), made, True), Residual(made, made, False))
        for made in (64, 128, 256, 512)
    ]
    return [nn.Sequential(*stem, nn.MaxPool2d(3, 2, 1), stages[0]), *stages[1:]], [128, 256, 512]


class AffineRelu(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale, self.bias = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        # Without the casts, the maps would widen to f32.
        return F.relu(x, inplace=True) * self.scale.to(x.dtype) + self.bias.to(x.dtype)


class HgStem(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        pad = nn.ZeroPad2d((0, 1, 0, 1))
        self.first = nn.Sequential(Unit(3, 16, 3, AffineRelu(), stride=2), pad)
        self.side = nn.Sequential(Unit(16, 8, 2, AffineRelu()), pad, Unit(8, 16, 2, AffineRelu()))
        self.last = nn.Sequential(
            Unit(32, 16, 3, AffineRelu(), stride=2), Unit(16, 16, 1, AffineRelu())
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.last(torch.cat([F.max_pool2d(x, 2, 1), self.side(x)], 1))


class HgBlock(nn.Module):
    def __init__(self, given: int, width: int, made: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Unit(it, width, 3, AffineRelu())
            if width < 64
            else Unit(it, width, 1, Unit(width, width, 5, AffineRelu(), groups=width))
            for it in (given, width, width)
        )
        squeeze = Unit(given + 3 * width, made // 2, 1, AffineRelu())
        self.merge = nn.Sequential(squeeze, Unit(made // 2, made, 1, AffineRelu()))
        self.is_residual = given == made

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for layer in self.layers:
            maps.append(layer(maps[-1]))
        merged = self.merge(torch.cat(maps, 1))
        return merged + x if self.is_residual else merged


def hgnet_b0() -> tuple[list[nn.Module], list[int]]:
    def stage(given: int, *blocks: nn.Module) -> nn.Module:
        return nn.Sequential(Unit(given, given, 3, stride=2, groups=given), *blocks)

    return [
        nn.Sequential(HgStem(), HgBlock(16, 16, 64)),
        stage(64, HgBlock(64, 32, 256)),
        stage(256, HgBlock(256, 64, 512), HgBlock(512, 64, 512)),
        stage(512, HgBlock(512, 128, 1024)),
    ], [256, 512, 1024]


class TwoBranches(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.wide, self.narrow = Unit(width, width, 3), Unit(width, width, 1)
        self.is_folded = False

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.wide(x) if self.is_folded else self.wide(x) + self.narrow(x), True)

    def fold(self) -> None:
        wide, narrow = self.wide.fold(), self.narrow.fold()
        wide.weight[:, :, 1:2, 1:2] += narrow.weight
        wide.bias += narrow.bias
        self.is_folded = True


class CrossStage(nn.Module):
    def __init__(self, given: int, inner: int, made: int, depth: int) -> None:
        super().__init__()
        self.deep = Unit(given, inner, 1, silu(), *(TwoBranches(inner) for _ in range(depth)))
        self.direct = Unit(given, inner, 1, silu())
        self.last = nn.Identity() if inner == made else Unit(inner, made, 1, silu())

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.deep(x) + self.direct(x))


class Aggregation(nn.Module):
    def __init__(self, inner: int = 64) -> None:
        super().__init__()
        self.first = Unit(2 * WIDTH, 2 * WIDTH, 1, silu())
        self.stages = nn.ModuleList(
            nn.Sequential(CrossStage(given, inner, inner, 1), Unit(inner, inner, 3, silu()))
            for given in (WIDTH, inner)
        )
        self.last = Unit(2 * WIDTH + 2 * inner, WIDTH, 1, silu())

    def forward(self, x: Tensor) -> Tensor:
        halves = self.first(x)
        first = self.stages[0](halves[:, WIDTH:])
        return self.last(torch.cat([halves, first, self.stages[1](first)], 1))


class Transformer(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.query_key, self.value = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.hidden = nn.Sequential(nn.Linear(WIDTH, 1024), activation, nn.Linear(1024, WIDTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))

    def attend(self, x: Tensor, positions: Tensor, allowed: Tensor | None) -> Tensor:
        parts = (*self.query_key(x + positions).chunk(2, -1), self.value(x))
        query, key, value = (it.unflatten(-1, (HEADS, -1)).transpose(1, 2) for it in parts)
        attended = F.scaled_dot_product_attention(query, key, value, allowed)
        return self.norms[0](x + self.out(attended.transpose(1, 2).flatten(2)))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.norms[1](x + self.hidden(x))


class Encoder(nn.Module):
    def __init__(self, channels: list[int], is_dfine: bool, tokens: int) -> None:
        super().__init__()
        self.inputs = nn.ModuleList(Unit(given, WIDTH, 1) for given in channels)
        self.transformer = Transformer(nn.GELU())
        # Their values make no difference to the time.
        self.positions = nn.Buffer(torch.rand(tokens, WIDTH))
        after = [] if is_dfine else [silu()]
        self.lateral = nn.ModuleList(Unit(WIDTH, WIDTH, 1, *after) for _ in range(2))
        self.shrink = nn.ModuleList(
            Unit(WIDTH, WIDTH, 1, Unit(WIDTH, WIDTH, 3, stride=2, groups=WIDTH))
            if is_dfine
            else Unit(WIDTH, WIDTH, 3, silu(), stride=2)
            for _ in range(2)
        )
        self.merge = nn.ModuleList(
            Aggregation() if is_dfine else CrossStage(2 * WIDTH, WIDTH // 2, WIDTH, 3)
            for _ in range(4)
        )

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        maps = [project(x) for project, x in zip(self.inputs, levels, strict=True)]
        top = maps[2].permute(0, 2, 3, 1)
        tokens = self.transformer.attend(top.flatten(1, 2), self.positions, None)
        maps[2] = self.transformer.feed_forward(tokens).view_as(top).permute(0, 3, 1, 2)
        for fine in (1, 0):
            maps[fine + 1] = self.lateral[fine](maps[fine + 1])
            # Autocast would widen the upsampling to f32.
            with torch.autocast(top.device.type, enabled=False):
                enlarged = F.interpolate(maps[fine + 1], scale_factor=2.0)
            maps[fine] = self.merge[fine](torch.cat([enlarged, maps[fine]], 1))
        for fine in (0, 1):
            both = torch.cat([self.shrink[fine](maps[fine]), maps[fine + 1]], 1)
            maps[fine + 1] = self.merge[2 + fine](both)
        return maps


def by_head(tokens: Tensor, sizes: list[list[int]]) -> list[Tensor]:
    """Each level as `[images * heads, channels, rows, columns]`, in the f32 of `grid_sample`."""
    heads = tokens.unflatten(-1, (HEADS, -1)).permute(0, 2, 3, 1).flatten(0, 1).float()
    levels = heads.split([rows * columns for rows, columns in sizes], -1)
    return [level.unflatten(-1, size) for level, size in zip(levels, sizes, strict=True)]


class DecoderLayer(nn.Module):
    def __init__(self, is_dfine: bool) -> None:
        super().__init__()
        self.is_dfine, self.points = is_dfine, [3, 6, 3] if is_dfine else [4, 4, 4]
        self.transformer, self.norm = Transformer(relu()), nn.LayerNorm(WIDTH)
        self.offsets, self.weights = nn.Linear(WIDTH, HEADS * 24), nn.Linear(WIDTH, HEADS * 12)
        shares = [[0.5 / count] for count in self.points for _ in range(count)]
        self.shares = nn.Buffer(torch.tensor(shares))
        self.scores = nn.Linear(WIDTH, CLASSES)
        self.box = perceptron(WIDTH, WIDTH, WIDTH, 4 * BINS if is_dfine else 4)
        if is_dfine:
            self.gate, self.quality = nn.Linear(2 * WIDTH, 2 * WIDTH), perceptron(20, 64, 1)
        else:
            self.value, self.out = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def read(self, x: Tensor, boxes: Tensor, levels: list[Tensor]) -> Tensor:
        centre, size = boxes[:, :, None, None].chunk(2, -1)
        places = centre + self.offsets(x).unflatten(-1, (HEADS, -1, 2)) * self.shares * size
        grids = (2 * places - 1).transpose(1, 2).flatten(0, 1).split(self.points, 2)
        pairs = zip(levels, grids, strict=True)
        samples = torch.cat([F.grid_sample(*pair, align_corners=False) for pair in pairs], -1)
        weights = self.weights(x).unflatten(-1, (HEADS, -1)).softmax(-1)
        read = (samples * weights.transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
        return read.view(len(x), WIDTH, -1).transpose(1, 2)

    def forward(
        self, x: Tensor, positions: Tensor, boxes: Tensor, levels: list[Tensor], allowed: Any
    ) -> Tensor:
        x = self.transformer.attend(x, positions, allowed)
        read = self.read(x + positions, boxes, levels)
        if self.is_dfine:
            keep, take = self.gate(torch.cat([x, read], -1)).sigmoid().chunk(2, -1)
            return self.transformer.feed_forward(self.norm(keep * x + take * read))
        return self.transformer.feed_forward(self.norm(x + self.out(read)))


@dataclass
class Noisy:
    """The denoising queries, and which queries see which."""

    labels: Tensor
    boxes: Tensor
    allowed: Tensor


@dataclass
class Heads:
    """Logits and boxes. D-FINE's last decoder head is the preliminary one."""

    encoder: tuple[Tensor, Tensor]
    decoder: list[tuple[Tensor, Tensor]]
    sides: list[Tensor]


class Detector(nn.Module):
    def __init__(self, is_dfine: bool, width: int, height: int) -> None:
        super().__init__()
        stages, channels = hgnet_b0() if is_dfine else presnet18()
        self.is_dfine, self.stages = is_dfine, nn.ModuleList(stages)
        self.sizes = [[height // stride, width // stride] for stride in (8, 16, 32)]
        self.encoder = Encoder(channels, is_dfine, (height // 32) * (width // 32))
        self.inputs = nn.ModuleList(
            nn.Identity() if is_dfine else Unit(WIDTH, WIDTH, 1) for _ in channels
        )
        self.features = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH))
        self.scores, self.box = nn.Linear(WIDTH, CLASSES), perceptron(WIDTH, WIDTH, WIDTH, 4)
        self.embedding = nn.Embedding(CLASSES + 1, WIDTH, padding_idx=CLASSES)
        self.position = perceptron(4, 2 * WIDTH, WIDTH)
        self.layers = nn.ModuleList(DecoderLayer(is_dfine) for _ in range(LAYERS))
        self.base = perceptron(WIDTH, WIDTH, WIDTH, 4) if is_dfine else nn.Identity()
        anchors = torch.tensor(
            [
                [(column + 0.5) / columns, (row + 0.5) / rows, 0.05 * 2**level, 0.05 * 2**level]
                for level, (rows, columns) in enumerate(self.sizes)
                for row in range(rows)
                for column in range(columns)
            ]
        )
        self.anchors = nn.Buffer(anchors.logit())
        self.is_valid = nn.Buffer(((anchors - 0.5).abs() < 0.49).all(-1, keepdim=True))
        steps = torch.arange(BINS) - BINS // 2
        distances = torch.where(steps.abs() == BINS // 2, 4, 3 ** (steps.abs() / 15) - 1)
        self.bins = nn.Buffer(steps.sign() * distances / 4)

    @torch.no_grad()
    def fold(self) -> None:
        """Takes norms and parallel branches into their convolutions, for prediction."""
        for module in list(self.eval().modules()):
            if isinstance(module, TwoBranches):
                module.fold()
            elif isinstance(module, Unit) and isinstance(module[1], nn.BatchNorm2d):
                module.fold()

    def forward(self, x: Tensor, noisy: Noisy | None = None) -> Heads:
        maps = [x := stage(x) for stage in self.stages]
        maps = [it(x) for it, x in zip(self.inputs, self.encoder(maps[1:]), strict=True)]
        tokens = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)
        features = self.features(tokens * self.is_valid)
        logits = self.scores(features)
        cells = logits.amax(-1).topk(min(QUERIES, tokens.shape[1])).indices
        x, logits = (it.take_along_dim(cells[..., None], 1) for it in (features, logits))
        boxes = (self.box(x) + self.anchors[cells]).sigmoid()
        heads, x, boxes = Heads((logits, boxes), [], []), x.detach(), boxes.detach()
        if noisy:
            x, boxes = (
                torch.cat([self.embedding(noisy.labels), x], 1),
                torch.cat([noisy.boxes, boxes], 1),
            )
        refine = self.refine_distributions if self.is_dfine else self.refine_boxes
        refine(heads, x, boxes, tokens, noisy.allowed if noisy else None)
        return heads

    def refine_boxes(
        self, heads: Heads, x: Tensor, boxes: Tensor, tokens: Tensor, allowed: Tensor | None
    ) -> None:
        layer: Any
        for layer in self.layers:
            given, levels = boxes.detach(), by_head(layer.value(tokens), self.sizes)
            x = layer(x, self.position(given), given, levels, allowed)
            change, earlier = layer.box(x), boxes
            boxes = (change + given.logit(1e-5)).sigmoid()
            if self.training:
                heads.decoder.append((layer.scores(x), (change + earlier.logit(1e-5)).sigmoid()))
        if not self.training:
            heads.decoder.append((layer.scores(x), boxes))

    def refine_distributions(
        self, heads: Heads, x: Tensor, boxes: Tensor, tokens: Tensor, allowed: Tensor | None
    ) -> None:
        levels, unrefined = by_head(tokens, self.sizes), []
        layer: Any
        for index, layer in enumerate(self.layers):
            previous = x.detach()
            x = layer(x, self.position(boxes).clamp(-10, 10), boxes, levels, allowed)
            if index == 0:
                base = (self.base(x) + boxes.logit(1e-5)).sigmoid()
            change = layer.box(x + previous if index else x).unflatten(-1, (4, BINS))
            heads.sides.append(heads.sides[-1] + change if index else change)
            probabilities = heads.sides[-1].softmax(-1)
            before, after = ((probabilities * self.bins).sum(-1) + 0.5).chunk(2, -1)
            centre, size = base.detach().chunk(2, -1)
            refined = torch.cat([centre + (after - before) * size / 2, (before + after) * size], -1)
            boxes = refined.detach()
            if self.training or index == LAYERS - 1:
                logits, top = layer.scores(x), probabilities.topk(4).values
                quality = layer.quality(torch.cat([top, top.mean(-1, True)], -1).flatten(-2))
                heads.decoder.append((logits + quality, refined))
                unrefined.append(logits)
        if self.training:
            heads.decoder.append((unrefined[0], base))
