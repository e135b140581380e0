"""The denoising queries and the losses of torch_rtdetr.py's detectors.

All heads are matched and scored as one stack, so a step waits for the device once. That is quicker
than the original repositories, which go head by head. Every image has the same number of boxes.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch_rtdetr import BINS, CLASSES, LAYERS, Heads, Noisy

DENOISING = 100


def corners(boxes: Tensor) -> Tensor:
    centre, size = boxes.chunk(2, -1)
    half = size.clamp(min=0) / 2
    return torch.cat([centre - half, centre + half], -1)


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    def area(near: Tensor, far: Tensor) -> Tensor:
        width, height = (far - near).clamp(min=0).unbind(-1)
        return width * height

    (a0, a1), (b0, b1) = corners(a).chunk(2, -1), corners(b).chunk(2, -1)
    both, hull = area(a0.maximum(b0), a1.minimum(b1)), area(a0.minimum(b0), a1.maximum(b1))
    union = area(a0, a1) + area(b0, b1) - both
    return both / union, both / union + union / hull - 1


@dataclass
class Pairs:
    """The head, image, query and target of each match."""

    indices: Tensor

    def of(self, stack: Tensor) -> Tensor:
        return stack[self.indices[0], self.indices[1], self.indices[2]]

    def target(self, values: Tensor) -> Tensor:
        return values[self.indices[1], self.indices[3]]


class SetLoss:
    def __init__(self, labels: Tensor, boxes: Tensor, bins: Tensor, queries: int) -> None:
        self.labels, self.boxes, self.bins = labels, boxes, bins
        images, count = labels.shape
        self.groups = max(1, DENOISING // count)
        with labels.device:
            slots = torch.arange(2 * count * self.groups)
            self.rows, self.is_far = slots % count, (slots // count % 2)[:, None]
            group = F.pad(slots // (2 * count) + 1, (0, queries))
            self.allowed = (group == 0) | (group == group[:, None])
            near = slots[slots // count % 2 == 0]
            known = torch.cartesian_prod(torch.arange(LAYERS + 1), torch.arange(images), near).T
        self.known = torch.cat([known, known[2:] % count])

    def noisy(self) -> Noisy:
        labels, boxes = self.labels[:, self.rows], self.boxes[:, self.rows]
        is_changed = torch.rand_like(boxes[..., 0]) < 0.25
        labels = torch.where(is_changed, torch.randint_like(labels, CLASSES), labels)
        noise = (torch.rand_like(boxes) + self.is_far) * torch.randn_like(boxes).sign()
        moved = (corners(boxes) + noise * boxes[..., 2:].tile(2) / 2).clamp(0, 1)
        near, far = moved.chunk(2, -1)
        return Noisy(labels, torch.cat([(near + far) / 2, (far - near).abs()], -1), self.allowed)

    @torch.no_grad()
    def match(self, logits: Tensor, boxes: Tensor, unite: bool) -> tuple[Pairs, Pairs]:
        """Each head's own matches, and those that its boxes learn from."""
        p = logits.take_along_dim(self.labels[None, :, None], -1).sigmoid()
        focal = 0.75 * p**2 * (1 - p + 1e-8).log() - 0.25 * (1 - p) ** 2 * (p + 1e-8).log()
        own, wanted = boxes[..., None, :], self.boxes[:, None]
        cost = 2 * focal + 5 * (own - wanted).abs().sum(-1) - 2 * iou_and_giou(own, wanted)[1]
        costs = cost.nan_to_num(1.0).cpu().numpy()
        found = np.array([[linear_sum_assignment(image) for image in head] for head in costs])
        head, image, _ = np.indices(found[:, :, 0].shape)
        each = np.stack([head, image, found[:, :, 0], found[:, :, 1]]).reshape(4, -1)
        shared = each
        if unite:
            first = np.unique(each[1] * costs.shape[2] + each[2], return_index=True)[1]
            heads = np.repeat(np.arange(len(costs)), len(first))
            shared = np.concatenate([heads[None], np.tile(each[1:, first], len(costs))])
        both = torch.from_numpy(np.concatenate([each, shared], 1)).to(logits.device)
        return Pairs(both[:, : each.shape[1]]), Pairs(both[:, each.shape[1] :])

    def classes_and_boxes(self, logits: Tensor, boxes: Tensor, own: Pairs, shared: Pairs) -> Tensor:
        overlap = iou_and_giou(own.of(boxes.detach()), own.target(self.boxes))[0]
        right = (*own.indices[:3], own.target(self.labels))
        target = torch.zeros_like(logits).index_put_(right, overlap)
        weight = (0.75 * logits.detach().sigmoid() ** 2).index_put_(right, overlap)
        varifocal = F.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
        found, wanted = shared.of(boxes), shared.target(self.boxes)
        misfit = 5 * (found - wanted).abs().sum(-1) + 2 * (1 - iou_and_giou(found, wanted)[1])
        return (varifocal / len(overlap) + misfit.mean()) * len(logits)

    def local(self, logits: Tensor, boxes: Tensor, sides: Tensor, shared: Pairs) -> Tensor:
        """D-FINE's two losses on the distributions."""
        pairs = Pairs(shared.indices[:, : shared.indices.shape[1] // len(boxes) * LAYERS])
        wanted, boxes = pairs.target(self.boxes), boxes.detach()
        overlap = iou_and_giou(pairs.of(boxes), wanted)[0]
        centre, size = boxes[LAYERS, pairs.indices[1], pairs.indices[2]].chunk(2, -1)
        near, far = corners(wanted).chunk(2, -1)
        distances = torch.cat([centre - near, far - centre], -1) / (size.tile(2) + 1e-16) - 0.5
        below = (torch.bucketize(distances, self.bins) - 1).clamp(0, BINS - 2)
        share = ((distances - self.bins[below]) / self.bins.diff()[below]).clamp(0, 1)
        logs = pairs.of(sides).log_softmax(-1).gather(-1, torch.stack([below, below + 1], -1))
        fine = -(logs[..., 0].lerp(logs[..., 1], share).sum(-1) * overlap).mean() * LAYERS

        softened = (sides / 5).log_softmax(-1)
        teacher = softened[-1].detach()
        divergence = (teacher.exp() * (teacher - softened[:-1])).sum(-1).mean(-1)
        confidence = logits[LAYERS - 1].detach().amax(-1).sigmoid().repeat(LAYERS, 1, 1)
        at = tuple(pairs.indices[:3])
        losses = divergence * confidence.index_put_(at, overlap)[:-1]
        is_matched = torch.zeros_like(confidence).index_put_(at, torch.ones_like(overlap))[:-1]
        members = torch.stack([is_matched, 1 - is_matched])
        roots = members.sum((1, 2, 3)).sqrt()
        distilled = ((losses * members).sum((1, 2, 3)) / roots.clamp(min=1)).sum() / roots.sum()
        return 0.15 * fine + 1.5 * 25 * (LAYERS - 1) * distilled

    def __call__(self, heads: Heads) -> Tensor:
        logits, boxes = (torch.stack(it).float() for it in zip(*heads.decoder, strict=True))
        noisy = len(self.rows)
        ordinary = [
            torch.cat([stack[:, :, noisy:], encoder[None].float()])
            for stack, encoder in zip((logits, boxes), heads.encoder, strict=True)
        ]
        own, shared = self.match(ordinary[0], ordinary[1], unite=bool(heads.sides))
        known = Pairs(self.known[:, : self.known.shape[1] // (LAYERS + 1) * len(logits)])
        logits, boxes = logits[:, :, :noisy], boxes[:, :, :noisy]
        loss = self.classes_and_boxes(ordinary[0], ordinary[1], own, shared)
        loss = loss + self.classes_and_boxes(logits, boxes, known, known)
        if heads.sides:
            sides = torch.stack(heads.sides).float()
            loss = loss + self.local(ordinary[0], ordinary[1], sides[:, :, noisy:], shared)
            loss = loss + self.local(logits, boxes, sides[:, :, :noisy], known)
        return loss
