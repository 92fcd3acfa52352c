"""The exported model in plain PyTorch: python use_export.py models/<id>"""

import sys
from pathlib import Path

import numpy as np
import torch
from nets import Decoder, Encoder

folder = Path(sys.argv[1])
encoder, decoder = Encoder().eval(), Decoder().eval()
encoder.load_state_dict(torch.load(folder / "encoder.pt"))
decoder.load_state_dict(torch.load(folder / "decoder.pt"))
scaling = torch.load(folder / "scaling.pt")

images = np.load(Path(__file__).with_name("images.npy"))[np.load(folder / "test_rows.npy")]
scaled = ((torch.tensor(images) - scaling["offset"]) / scaling["scale"]).float()
with torch.no_grad():
    print((decoder(encoder(scaled)) - scaled).abs().mean().item())
