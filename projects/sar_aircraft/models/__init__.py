"""Registered networks, layers and losses."""

import sar_aircraft.compat  # noqa: F401

# isort: split
from sar_aircraft.models.backbones.compact import CompactBackbone
from sar_aircraft.models.backbones.ghost import GhostCSPDarknet
from sar_aircraft.models.backbones.imagenet import TimmBackbone, TimmSSDVGG
from sar_aircraft.models.data_preprocessors import ExtraTargetsDataPreprocessor
from sar_aircraft.models.dense_heads.quality import QualityHead, RotatedQualityHead
from sar_aircraft.models.dense_heads.r3det import R3DetHead
from sar_aircraft.models.dense_heads.yolov5 import BalancedYOLOv5Head
from sar_aircraft.models.description import build_pruned
from sar_aircraft.models.ema import FusedEMA
from sar_aircraft.models.layers.attention import CoordinateAttention, SqueezeExcitation
from sar_aircraft.models.layers.ghost import GhostConv, SEGhostBottleneck, SEGhostC3
from sar_aircraft.models.layers.rar import RecurrentAttentionResidual
from sar_aircraft.models.layers.sampling import FeatureRefining
from sar_aircraft.models.losses.rotated import IoUSmoothL1Loss, ProbIoULoss, RotatedIoULoss
from sar_aircraft.models.losses.siou import SIoULoss
from sar_aircraft.models.necks.bifpn import BiFPN
from sar_aircraft.models.necks.compact import CompactNeck
from sar_aircraft.models.necks.mfaf import MFAF
from sar_aircraft.models.necks.pafpn import ImprovedPAFPN
from sar_aircraft.models.recognizer import FineNetwork, ParallelRecognizer

__all__ = [
    "MFAF",
    "BalancedYOLOv5Head",
    "BiFPN",
    "CompactBackbone",
    "CompactNeck",
    "CoordinateAttention",
    "ExtraTargetsDataPreprocessor",
    "FeatureRefining",
    "FineNetwork",
    "FusedEMA",
    "GhostCSPDarknet",
    "GhostConv",
    "ImprovedPAFPN",
    "IoUSmoothL1Loss",
    "ParallelRecognizer",
    "ProbIoULoss",
    "QualityHead",
    "R3DetHead",
    "RecurrentAttentionResidual",
    "RotatedIoULoss",
    "RotatedQualityHead",
    "SEGhostBottleneck",
    "SEGhostC3",
    "SIoULoss",
    "SqueezeExcitation",
    "TimmBackbone",
    "TimmSSDVGG",
    "build_pruned",
]
