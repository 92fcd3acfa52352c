"""Your own networks: any two modules that can be built with no arguments."""

from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(1, 8, 3, stride=2, padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.05),
        )
        self.code = nn.Linear(8 * 6 * 6, 6)

    def forward(self, images):
        return self.code(self.features(images.unsqueeze(1)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.spread = nn.Sequential(nn.Linear(6, 8 * 6 * 6), nn.ReLU(), nn.Unflatten(1, (8, 6, 6)))
        self.paint = nn.ConvTranspose2d(8, 1, 4, stride=2, padding=1)

    def forward(self, codes):
        return self.paint(self.spread(codes)).sigmoid().squeeze(1)
