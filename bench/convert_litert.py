"""Converts timm's ResNet-18 with litert-torch, into the file given as the argument."""

import sys

import litert_torch
import timm
import torch

network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
litert_torch.convert(network, (torch.zeros(1, 3, 224, 224),)).export(sys.argv[1])
